; What a name before a parenthesis is: a call, or the declaration or definition of a function.

(call_expression
  function: [(identifier) @call (qualified_identifier name: (identifier) @call)])

(function_declarator
  declarator: [
    (identifier) @declaration
    (field_identifier) @declaration
    (qualified_identifier name: (identifier) @declaration)
  ])

(function_definition
  declarator: [
    (function_declarator declarator: (identifier) @definition)
    (pointer_declarator declarator: (function_declarator declarator: (identifier) @definition))
    (pointer_declarator
      declarator: (pointer_declarator declarator: (function_declarator declarator: (identifier) @definition)))
  ])

; A call in here is never made.
[(sizeof_expression) (decltype)] @unevaluated
