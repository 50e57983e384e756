//! `check`: its text, its exit status, and where it looks.
