; The file that an `#include` names, with its quotes or angle brackets.

(preproc_include path: [(string_literal) (system_lib_string)] @path)
