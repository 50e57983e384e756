//! The numbers by which crash placement ranks the uses that can have crashed.
//!
//! A candidate's score is the sum of how well the use fits the report, and of the best link from its value back to a
//! crossing. A *score* below is added to that sum, and a *doubt* is taken off it. They add up like logarithms of odds:
//! a difference of 1 is a hint, and one of 4 all but decides.

// Scores: a use, against the frames that its function had called.

/// A call through the value, where the program jumped to a bad address.
pub const CALL_AT_WILD_JUMP: f32 = 4.0;
/// A use that is no argument, where the crash was inside a callee.
pub const ACCESS_UNDER_CALLEE: f32 = -4.0;
/// Arithmetic, where the fault is an arithmetic one.
pub const ARITHMETIC_AT_TRAP: f32 = 3.0;
/// Arithmetic or a call, where the fault is of another kind.
pub const WRONG_KIND_OF_USE: f32 = -5.0;
/// A dereference or an index, where the function itself crashed.
pub const DIRECT_ACCESS: f32 = 2.0;
/// A loop's bound, where the function itself crashed.
pub const LOOP_BOUND: f32 = 1.5;
/// An argument, where the function itself crashed and the callee is not one that compilers inline.
pub const CALLEE_WITHOUT_FRAME: f32 = -4.0;
/// An argument of the function in the next frame.
pub const CALLEE_IS_NEXT_FRAME: f32 = 4.0;
/// An argument of a function further in on the stack.
pub const CALLEE_IS_INNER_FRAME: f32 = 2.5;
/// An argument of a call through a pointer.
pub const CALLEE_IS_POINTER: f32 = -0.5;
/// An argument of a library function, where the next frame has no name.
pub const LIBRARY_AT_NAMELESS_FRAME: f32 = 2.0;
/// An argument of a library function, where the next frame has another name.
pub const LIBRARY_AT_OTHER_FRAME: f32 = -2.0;
/// An argument of one of the project's functions that no frame names.
pub const OWN_CALLEE_OFF_STACK: f32 = -3.5;
/// The argument is computed from the value.
pub const COMPUTED_ARGUMENT: f32 = -1.0;

// Scores: a use, against the kind of fault.

/// The C library does not rely on this argument.
pub const INERT_ARGUMENT: f32 = -5.0;
/// The use reads where the report says write, or the reverse.
pub const WRONG_ACCESS: f32 = -1.5;
/// A size at a bad size, or a block at a bad `free`.
pub const FITTING_PARAMETER: f32 = 1.0;
/// A value of this type, or in this parameter, cannot cause such a fault.
pub const WRONG_TYPE: f32 = -5.0;
/// A number, where the fault is an unmapped address.
pub const NUMBER_AT_BAD_ADDRESS: f32 = -1.5;
/// Taken off such a number as well if the address is near NULL.
pub const NUMBER_NEAR_NULL_DOUBT: f32 = 1.5;
/// A pointer, where the access was just outside an object.
pub const POINTER_OUT_OF_BOUNDS: f32 = -0.5;
/// The operand is the address of a variable, an array or a function.
pub const ADDRESS_OF_VARIABLE: f32 = -2.0;
/// For each detail of a plain report that the use does not fit, where its line has moved.
pub const MISSED_DETAIL: f32 = -3.5;

// Scores: a use, against the reported line and column.

/// On the reported line, in a file that seems unchanged.
pub const ON_EXACT_LINE: f32 = 3.0;
/// On the expected line, in a file whose lines have moved.
pub const ON_DRIFTED_LINE: f32 = 0.5;
/// Times the logarithm of the distance from the expected line, in a file whose lines have moved.
pub const PER_LOG_DRIFTED_DISTANCE: f32 = -0.8;
/// The use or the call covers the reported column.
pub const AT_COLUMN: f32 = 1.0;
/// The share of the line's score that counts in a function other than the crashed one.
pub const OUTER_LINE_SHARE: f32 = 0.3;

// Scores: a use outside the crashed function.

/// Divides what a call loses for its distance from the reported line, for the uses in its callee.
pub const CALL_LINE_DIVISOR: f32 = 2.0;
/// In a callee that the same file defines.
pub const IN_CALLEE_OF_SAME_FILE: f32 = -1.5;
/// In any other callee.
pub const IN_CALLEE_OF_OTHER_FILE: f32 = -3.0;
/// In a caller on the stack.
pub const IN_CALLER: f32 = -5.0;
/// So many frames between that caller and the crash cost 1 more.
pub const FRAMES_PER_DOUBT: f32 = 2.0;
/// In a function off the stack that an alteration points to.
pub const OFF_STACK: f32 = -6.0;

// Scores: the link from a use back to a crossing.

/// To an altered value.
pub const TO_SUSPECT: f32 = 7.0;
/// To any crossing, where nothing is known of alterations.
pub const TO_CROSSING: f32 = 6.0;
/// To a crossing that the fuzzer left alone.
pub const TO_BYSTANDER: f32 = 1.0;
/// The use is as far from the altered pointer as the fault is.
pub const AT_OFFSET: f32 = 2.0;
/// The most of a trace's doubt that is given back when an altered field is traced to its very call.
pub const FIELD_AT_CALL_REFUND: f32 = 1.0;
/// Added for that as well, so that it beats the field alone.
pub const FIELD_AT_CALL: f32 = 0.1;

// Doubts: that a traced value is the altered one.

/// A global variable that only has the type of the altered memory.
pub const GLOBAL_OF_SAME_TYPE: f32 = 3.0;
/// A call through a pointer that is not known to reach the entry.
pub const CALL_THROUGH_POINTER: f32 = 3.5;
/// What an argument points to, where the log places the write in no argument.
pub const ARGUMENT_FOR_OTHER_MEMORY: f32 = 3.0;
/// The address of an embedded struct that holds the altered field.
pub const EMBEDDING_STRUCT: f32 = 2.5;
/// Some field of the struct, where the altered field is not known.
pub const ANY_FIELD: f32 = 3.0;
/// The right field, of a struct that may not be the embedded one.
pub const FIELD_OF_INNER_TYPE: f32 = 1.5;
/// A call in another function than the one in which the fuzzer saw it.
pub const CALL_IN_OTHER_FUNCTION: f32 = 2.0;
/// Another call of that function is nearer to the line at which the fuzzer saw it.
pub const CALL_ON_OTHER_LINE: f32 = 1.0;

// Doubts: that the attacker can alter a value, where the report names no alteration. Memory costs 1 for each pointer.

/// A field costs this for each pointer instead.
pub const FIELD_PER_POINTER: f32 = 0.3;
/// Added for memory that is reached through a struct, and is none of its fields.
pub const INSIDE_STRUCT: f32 = 1.0;
/// What an argument points to directly costs this instead.
pub const BEHIND_ARGUMENT: f32 = 0.7;
/// The report shows where the block was allocated, and this entry is not on that stack.
pub const ENTRY_OFF_ALLOCATION: f32 = 1.0;
/// Some way to the use passes no such call.
pub const CALL_ON_SOME_WAYS: f32 = 0.2;

// Doubts: one hop of a trace.

/// Any hop that an expression spells.
pub const HOP: f32 = 0.05;
/// Arithmetic changes the value.
pub const THROUGH_ARITHMETIC: f32 = 1.0;
/// The value is the right side of an assignment such as `+=`.
pub const THROUGH_ADJUSTMENT: f32 = 1.5;
/// It is taken from a list of variable arguments.
pub const THROUGH_VA_ARG: f32 = 0.5;
/// A library function returns its own argument.
pub const THROUGH_LIBRARY_RESULT: f32 = 1.0;
/// A callee returns the value.
pub const THROUGH_RETURN: f32 = 0.3;
/// A callee writes the value through a parameter.
pub const THROUGH_OUT_PARAMETER: f32 = 0.5;
/// A global variable holds the value across a call.
pub const THROUGH_GLOBAL: f32 = 0.2;
/// A variable argument that its format only prints as a number.
pub const THROUGH_INERT_CONVERSION: f32 = 6.0;
/// A function off the stack stored the value earlier.
pub const THROUGH_STORE: f32 = 1.5;
/// Added for each function with such a store whose file is nearer.
pub const PER_NEARER_STORE: f32 = 0.05;

// Scores: an altered value, against the fault.

/// The report quotes the number.
pub const QUOTED_NUMBER: f32 = 6.0;
/// A known byte of a pointer that fits the address: a zero in one of the two highest.
pub const HIGH_ZERO_BYTE: f32 = 0.2;
/// One of the two lowest bytes.
pub const LOW_BYTE: f32 = 0.5;
/// Any other byte.
pub const OTHER_BYTE: f32 = 2.0;
/// The most that those bytes add up to.
pub const MOST_FOR_BYTES: f32 = 6.0;
/// That sum shrinks by one part in so many for each bit of the distance from the pointer to the fault.
pub const OFFSET_BITS_TO_ZERO: f32 = 30.0;

// Doubts: that this very thing was altered, and caused the crash.

/// Times the logarithm of how many alterations came after it.
pub const PER_LOG_AGE: f32 = 0.2;
/// A returned number, for the order of suspects only.
pub const RETURN_CODE: f32 = 2.0;
/// Any other number, or a value of no known class, for the order of suspects only.
pub const OTHER_NUMBER: f32 = 1.0;
/// A write to a struct that no header of the victim's declares.
pub const ATTACKERS_STRUCT: f32 = 2.0;
/// A write to a struct, at no known field.
pub const UNKNOWN_FIELD: f32 = 0.5;
/// The write hits the field, in a struct whose size has changed since.
pub const HIT_IN_CHANGED_STRUCT: f32 = 1.0;
/// The write starts before the field.
pub const HIT_BY_TAIL: f32 = 0.3;
/// The write misses the field by no more than the change in the struct's size explains.
pub const MISS_WITHIN_CHANGE: f32 = 2.0;
/// The write misses the field by more.
pub const MISS: f32 = 4.0;
/// So many bytes between the write and the field cost 1 more.
pub const MISSED_BYTES_PER_DOUBT: f32 = 64.0;

// Thresholds.

/// An altered value that fits the fault this well counts as its cause.
pub const AT_FAULT: f32 = 3.0;
/// How much worse than the best a candidate may score, and still be worth a mention.
pub const RIVAL_MARGIN: f32 = 0.75;
/// Where nothing is known of alterations, a use that fits this well ends the search.
pub const CONVINCING_FIT: f32 = 4.0;
/// A score this close to that of a link to the likeliest suspect ends the search.
pub const CONVINCING_MARGIN: f32 = 1.5;
/// What a trace is taken to add at most, beyond the link and its suspect's weight.
pub const MOST_BONUS: f32 = 2.0;
/// Earlier stores are searched for a use that a link would bring this close to the best.
pub const STORE_SEARCH_MARGIN: f32 = 4.0;
/// A use that fits this well can be the site without a link to an altered value.
pub const GOOD_FIT: f32 = 1.0;
/// A use outside the crashed function that fits worse than this gives low confidence.
pub const POOR_FIT: f32 = -2.0;
