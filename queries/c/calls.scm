; What a name before a parenthesis is: a call, or the declaration of a function.

(call_expression function: (identifier) @call)

(function_declarator declarator: [(identifier) (field_identifier) (type_identifier)] @declaration)

; A call in here is never made.
(sizeof_expression) @unevaluated
