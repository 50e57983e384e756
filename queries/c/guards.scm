; An `if`, which is a guard where its condition calls an oracle. An `else` is no part of the guard.

(if_statement "if" @start condition: (_) @condition consequence: (_) @failure)
