//! Tests of the C front end as a whole.
