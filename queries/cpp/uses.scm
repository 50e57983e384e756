; What one function does with its variables. The first capture of each pattern names the kind of use.

(subscript_expression argument: (identifier) @indexed indices: (subscript_argument_list . (identifier)? @index .))
(pointer_expression operator: "*" argument: (identifier) @followed)
(field_expression argument: (identifier) @followed operator: "->")
(argument_list (identifier) @passed)
(argument_list (cast_expression value: (identifier) @passed))

(for_statement
  condition: (binary_expression left: (identifier) @counter operator: "<" right: (identifier) @limit)
  body: (_) @body)

(array_declarator declarator: (identifier) @array size: (_) @length)

; The variable that gets a call's result.
(init_declarator
  declarator: [(identifier) @receiver (pointer_declarator declarator: (identifier) @receiver)]
  value: (_) @value)
(assignment_expression left: (identifier) @receiver right: (_) @value)

(call_expression
  function: [(identifier) @callee (qualified_identifier name: (identifier) @callee)]
  arguments: (argument_list) @arguments)
