//! The field numbers of the metastore's large structs. Those of a request are where it is made.

/// The metastore can hold several catalogs, and Hive uses this one.
pub const CATALOG: &str = "hive";
/// `PrincipalType.USER`
pub const PRINCIPAL_USER: i32 = 1;

pub mod database {
    pub const NAME: i16 = 1;
    pub const COMMENT: i16 = 2;
    pub const LOCATION: i16 = 3;
    pub const PARAMETERS: i16 = 4;
    pub const OWNER: i16 = 6;
    pub const OWNER_KIND: i16 = 7;
    pub const MANAGED_LOCATION: i16 = 10;
}

pub mod table {
    pub const NAME: i16 = 1;
    pub const DATABASE: i16 = 2;
    pub const OWNER: i16 = 3;
    pub const CREATED_AT: i16 = 4;
    pub const STORAGE: i16 = 7;
    pub const PARTITION_KEYS: i16 = 8;
    pub const PARAMETERS: i16 = 9;
    pub const ORIGINAL_TEXT: i16 = 10;
    pub const EXPANDED_TEXT: i16 = 11;
    pub const KIND: i16 = 12;
    pub const IS_REWRITE_ENABLED: i16 = 15;
    pub const CREATION: i16 = 16;
    pub const OWNER_KIND: i16 = 18;
    pub const ACCESS: i16 = 22;
    pub const ID: i16 = 25;
}

/// A materialized view's `CreationMetadata`.
pub mod creation {
    pub const CATALOG: i16 = 1;
    pub const DATABASE: i16 = 2;
    pub const NAME: i16 = 3;
    pub const SOURCES: i16 = 4;
    pub const SNAPSHOT: i16 = 5;
    pub const TIME: i16 = 6;
}

pub mod partition {
    pub const VALUES: i16 = 1;
    pub const DATABASE: i16 = 2;
    pub const TABLE: i16 = 3;
    pub const STORAGE: i16 = 6;
    pub const PARAMETERS: i16 = 7;
}

pub mod storage {
    pub const COLUMNS: i16 = 1;
    pub const LOCATION: i16 = 2;
    pub const INPUT_FORMAT: i16 = 3;
    pub const OUTPUT_FORMAT: i16 = 4;
    pub const BUCKET_COUNT: i16 = 6;
    pub const SERDE: i16 = 7;
    pub const BUCKET_COLUMNS: i16 = 8;
    pub const SORT_COLUMNS: i16 = 9;
    pub const PARAMETERS: i16 = 10;
    pub const SKEW: i16 = 11;
    pub const HAS_SKEW_DIRECTORIES: i16 = 12;
}

pub mod serde {
    pub const CLASS: i16 = 2;
    pub const PARAMETERS: i16 = 3;
}

pub mod skew {
    pub const COLUMNS: i16 = 1;
    pub const VALUES: i16 = 2;
    pub const LOCATIONS: i16 = 3;
}

pub mod column {
    pub const NAME: i16 = 1;
    pub const TYPE: i16 = 2;
    pub const COMMENT: i16 = 3;
}
