//! The log of a Delta Lake table.
