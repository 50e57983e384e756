//! Tests of example.
