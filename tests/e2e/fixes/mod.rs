//! Tests of fixes.
