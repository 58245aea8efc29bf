//! Kafka's ACLs, and the index that answers whether they allow something.
//!
//! A denial beats any allowance, and what nothing allows is denied.

use std::collections::BTreeMap;
use std::fmt;
use std::net::IpAddr;
use std::ops::Bound;

use serde::{Deserialize, Serialize};

use super::{PRINCIPAL_PREFIX, User};

/// Stands for every name, user or host.
pub(crate) const ANY: &str = "*";
const CLUSTER_NAME: &str = "kafka-cluster";
const TEXT_BYTES_MAX: usize = 1 << 10;

/// Each variant has its number on the wire, and the name under which it is stored, shown and typed.
macro_rules! vocabulary {
    ($($kind:ident { $($variant:ident = $code:literal $name:literal,)* })*) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        pub enum $kind {
            $(#[serde(rename = $name)] $variant = $code,)*
        }

        impl $kind {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub fn from_code(code: i8) -> Option<Self> {
                Self::ALL.iter().copied().find(|each| *each as i8 == code)
            }

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }
    )*};
}

vocabulary! {
    Kind {
        Topic = 2 "topic",
        Group = 3 "group",
        Cluster = 4 "cluster",
        TransactionalId = 5 "transactional-id",
    }
    Pattern {
        Literal = 3 "literal",
        Prefixed = 4 "prefixed",
    }
    Permission {
        Deny = 2 "deny",
        Allow = 3 "allow",
    }
    Operation {
        All = 2 "all",
        Read = 3 "read",
        Write = 4 "write",
        Create = 5 "create",
        Delete = 6 "delete",
        Alter = 7 "alter",
        Describe = 8 "describe",
        ClusterAction = 9 "cluster-action",
        DescribeConfigs = 10 "describe-configs",
        AlterConfigs = 11 "alter-configs",
        IdempotentWrite = 12 "idempotent-write",
    }
}

impl Kind {
    /// Those that some request asks for on such a resource.
    pub fn operations(self) -> &'static [Operation] {
        use Operation::*;
        match self {
            Self::Topic => &[Read, Write, Create, Delete, Alter, Describe, DescribeConfigs, AlterConfigs],
            Self::Group => &[Read, Delete, Describe, DescribeConfigs, AlterConfigs],
            Self::Cluster => {
                &[Create, Alter, Describe, ClusterAction, DescribeConfigs, AlterConfigs, IdempotentWrite]
            }
            Self::TransactionalId => &[Write, Describe],
        }
    }
}

impl Operation {
    /// Whoever may use or change something may also look at it.
    fn implies(self, asked: Self) -> bool {
        use Operation::*;
        matches!((self, asked), (Read | Write | Delete | Alter, Describe) | (AlterConfigs, DescribeConfigs))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Resource<'a> {
    pub kind: Kind,
    pub name: &'a str,
}

impl<'a> Resource<'a> {
    pub const CLUSTER: Self = Self { kind: Kind::Cluster, name: CLUSTER_NAME };

    pub fn topic(name: &'a str) -> Self {
        Self { kind: Kind::Topic, name }
    }

    pub fn group(name: &'a str) -> Self {
        Self { kind: Kind::Group, name }
    }

    pub fn transactional_id(name: &'a str) -> Self {
        Self { kind: Kind::TransactionalId, name }
    }
}

impl fmt::Display for Resource<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            Kind::Cluster => f.write_str("the cluster"),
            kind => {
                write!(f, "{} {:?}", kind.name(), &self.name[..self.name.floor_char_boundary(TEXT_BYTES_MAX)])
            }
        }
    }
}

/// It is stored as JSON.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Acl {
    pub kind: Kind,
    pub pattern: Pattern,
    pub name: String,
    pub principal: String,
    pub host: String,
    pub operation: Operation,
    pub permission: Permission,
}

impl Acl {
    /// Refuses what could never match, since a denial that is mistyped would otherwise let somebody in.
    pub fn check(&self) -> Result<(), String> {
        let Self { kind, name, principal, host, .. } = self;
        Err(if name.len().max(principal.len()).max(host.len()) > TEXT_BYTES_MAX {
            format!("an ACL's name, principal and host each take up to {TEXT_BYTES_MAX} bytes")
        } else if name.is_empty() {
            "an ACL needs the name of a resource".to_owned()
        } else if *kind == Kind::Cluster && name != CLUSTER_NAME {
            format!("the cluster's name in an ACL is {CLUSTER_NAME}")
        } else if principal.strip_prefix(PRINCIPAL_PREFIX).is_none_or(str::is_empty) {
            format!("a principal is {PRINCIPAL_PREFIX}NAME or {PRINCIPAL_PREFIX}{ANY}, not {principal:?}")
        } else if host != ANY && host.parse::<IpAddr>().is_err() {
            format!("a host is an IP address or {ANY}, not {host:?}")
        } else {
            return Ok(());
        })
    }

    /// Whether it says anything about a resource of its kind with this name.
    pub fn covers(&self, name: &str) -> bool {
        match self.pattern {
            Pattern::Literal => self.name == name || self.name == ANY,
            Pattern::Prefixed => name.starts_with(&self.name),
        }
    }

    fn user_name(&self) -> &str {
        self.principal.strip_prefix(PRINCIPAL_PREFIX).unwrap_or_default()
    }

    fn decides(&self, host: IpAddr, asked: Operation) -> bool {
        let is_implied = self.permission == Permission::Allow && self.operation.implies(asked);
        (self.operation == asked || self.operation == Operation::All || is_implied)
            && (self.host == ANY || self.host.parse().is_ok_and(|own: IpAddr| own.to_canonical() == host))
    }
}

/// The ACLs of one name, by user.
type Holders = BTreeMap<String, Vec<Acl>>;
type Names = BTreeMap<String, Holders>;

#[derive(Debug, Default)]
pub(crate) struct Acls(BTreeMap<(Kind, Pattern), Names>);

impl Acls {
    pub fn insert(&mut self, acl: Acl) {
        let holders = self.0.entry((acl.kind, acl.pattern)).or_default().entry(acl.name.clone()).or_default();
        holders.entry(acl.user_name().to_owned()).or_default().push(acl);
    }

    /// Leaves no empty entry, since a name that has one counts as guarded.
    pub fn remove(&mut self, acl: &Acl) {
        let Some(names) = self.0.get_mut(&(acl.kind, acl.pattern)) else { return };
        let Some(holders) = names.get_mut(&acl.name) else { return };
        let Some(own) = holders.get_mut(acl.user_name()) else { return };
        own.retain(|each| each != acl);
        if own.is_empty() {
            holders.remove(acl.user_name());
        }
        if holders.is_empty() {
            names.remove(&acl.name);
        }
    }

    /// Those of one resource pattern come together.
    pub fn iter(&self) -> impl Iterator<Item = &Acl> {
        self.0.values().flat_map(Names::values).flat_map(Holders::values).flatten()
    }

    /// `None` if no ACL is about the resource, for any user.
    pub fn allow(&self, user: &User, operation: Operation, resource: Resource) -> Option<bool> {
        let names = |pattern| self.0.get(&(resource.kind, pattern)).into_iter();
        let literal =
            names(Pattern::Literal).flat_map(|all| [all.get(resource.name), all.get(ANY)]).flatten();
        let prefixed = names(Pattern::Prefixed).flat_map(|all| prefixes(all, resource.name));
        let mut verdict = None;
        for holders in literal.chain(prefixed) {
            let is_allowed = verdict.get_or_insert(false);
            for acl in deciding(holders, user, operation) {
                if acl.permission == Permission::Deny {
                    return Some(false);
                }
                *is_allowed = true;
            }
        }
        verdict
    }

    /// Whether there is a name of this kind on which they allow it.
    pub fn allow_some(&self, user: &User, operation: Operation, kind: Kind) -> bool {
        let all = Pattern::ALL.iter().filter_map(|pattern| self.0.get(&(kind, *pattern)));
        all.flat_map(Names::values).flat_map(|holders| deciding(holders, user, operation)).any(|acl| {
            let sample = format!("{}{}", acl.name, if acl.pattern == Pattern::Prefixed { "\0" } else { "" });
            self.allow(user, operation, Resource { kind, name: &sample }) == Some(true)
        })
    }
}

fn deciding<'a>(holders: &'a Holders, user: &'a User, asked: Operation) -> impl Iterator<Item = &'a Acl> {
    let own = [&*user.name, ANY].into_iter().filter_map(|name| holders.get(name)).flatten();
    own.filter(move |acl| acl.decides(user.host, asked))
}

/// The entries whose key starts `name`. Each look at the map finds one, or shortens what is looked for.
fn prefixes<'a>(all: &'a Names, name: &'a str) -> impl Iterator<Item = &'a Holders> {
    let mut limit = Bound::Included(name);
    std::iter::from_fn(move || {
        loop {
            let (key, holders) = all.range::<str, _>((Bound::Unbounded, limit)).next_back()?;
            if name.starts_with(key) {
                limit = Bound::Excluded(key);
                return Some(holders);
            }
            let shared = key.bytes().zip(name.bytes()).take_while(|(a, b)| a == b).count();
            limit = Bound::Included(&name[..name.floor_char_boundary(shared)]);
        }
    })
}
