//! Who may change the nodes that we make.
//!
//! As in Hive, anybody may read them, so that clients need no login to find a server. With Kerberos,
//! only their maker may change them or add to them.

use zookeeper_client::{Acl, Acls, Client, CreateMode, CreateOptions, Permission};

use crate::ensemble::Outcome;

/// ZooKeeper puts whoever has logged in in the place of `auth`.
static OF_MAKER: [Acl; 2] =
    [Acl::new_const(Permission::READ, "world", "anyone"), Acl::new_const(Permission::ALL, "auth", "")];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rights {
    Anybody,
    Maker,
}

impl Rights {
    pub fn options(self, mode: CreateMode) -> CreateOptions<'static> {
        mode.with_acls(if self == Self::Maker { Acls::new(&OF_MAKER) } else { Acls::anyone_all() })
    }

    /// Makes a directory with its ancestors. One that exists is closed, since it may date from before Kerberos.
    pub async fn make_directory(self, client: &Client, path: &str) -> Outcome {
        self.make_if_missing(client, path).await?;
        if self == Self::Anybody {
            return Ok(());
        }
        let (acls, _) = client.get_acl(path).await?;
        if acls.iter().any(|acl| acl.scheme() == "world" && acl.permission() != Permission::READ) {
            let closed = client.set_acl(path, &OF_MAKER, None).await;
            closed.map_err(|cause| format!("anybody may change {path}, and we cannot forbid it: {cause}"))?;
        }
        Ok(())
    }

    /// Making one that exists would take the right to add to its parent.
    pub async fn make_if_missing(self, client: &Client, path: &str) -> Outcome {
        if client.check_stat(path).await?.is_none() {
            let made = client.mkdir(path, &self.options(CreateMode::Persistent)).await;
            made.map_err(|cause| format!("cannot make {path}: {cause}"))?;
        }
        Ok(())
    }
}
