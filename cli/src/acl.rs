//! `logmill acl`, with `rpk`'s flags. A command is about every combination of the principals, operations and
//! resources that it names.

use anyhow::{Result, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use logmill_broker::security::{Kind, Operation, PRINCIPAL_PREFIX, Pattern, Permission, Resource};
use logmill_protocol::messages::create_acls_request::AclCreation;
use logmill_protocol::messages::delete_acls_request::DeleteAclsFilter;
use logmill_protocol::messages::{CreateAclsRequest, DeleteAclsRequest, DescribeAclsRequest};
use logmill_protocol::{StrBytes, wire_text};

use crate::kafka::{Client, check};
use crate::output::{Table, row};
use crate::target::Target;

/// In a filter.
const ANY: i8 = 1;
const EVERY: &str = "*";

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Allow or deny users operations on resources
    Create(Flags),
    /// List the ACLs that have the given parts
    #[command(alias = "ls")]
    List(Flags),
    /// Delete the ACLs that `list` shows with the same flags
    Delete(Flags),
}

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// A user to allow, or * for all; may be repeated
    #[arg(long, value_name = "USER")]
    allow_principal: Vec<String>,
    /// A user to deny, whatever else allows them; may be repeated
    #[arg(long, value_name = "USER")]
    deny_principal: Vec<String>,
    /// Only from this IP address; may be repeated [default: from anywhere]
    #[arg(long, value_name = "ADDRESS", value_delimiter = ',')]
    host: Vec<String>,
    /// Separated by commas
    #[arg(long, value_delimiter = ',', ignore_case = true, value_parser = one_of(Operation::ALL, Operation::name))]
    operation: Vec<Operation>,
    /// A topic, and its subjects in the registry, or * for all; may be repeated
    #[arg(long, value_delimiter = ',')]
    topic: Vec<String>,
    /// A consumer group; may be repeated
    #[arg(long)]
    group: Vec<String>,
    /// A producer's transactional id; may be repeated
    #[arg(long, value_name = "ID")]
    transactional_id: Vec<String>,
    /// A job or a transform, which write manages and describe shows; may be repeated
    #[arg(long, value_delimiter = ',')]
    job: Vec<String>,
    /// The cluster as a whole
    #[arg(long)]
    cluster: bool,
    /// With prefixed, a name stands for all that start with it [default: literal, but both when listing]
    #[arg(long, value_name = "TYPE", ignore_case = true, value_parser = one_of(Pattern::ALL, Pattern::name))]
    resource_pattern_type: Option<Pattern>,
}

/// Also in Kafka's spellings, such as `DescribeConfigs` and `DESCRIBE_CONFIGS`.
fn one_of<T: Copy + Send + Sync + 'static>(
    all: &'static [T],
    name: fn(T) -> &'static str,
) -> impl TypedValueParser<Value = T> {
    let letters = |text: &str| text.replace(['-', '_'], "").to_lowercase();
    let values = all.iter().map(move |each| {
        let spelled = |dash| &*name(*each).replace('-', dash).leak();
        clap::builder::PossibleValue::new(name(*each)).aliases([spelled(""), spelled("_")])
    });
    PossibleValuesParser::new(values).map(move |text| {
        *all.iter()
            .find(|each| letters(name(**each)) == letters(&text))
            .expect("clap has found it among them")
    })
}

/// Each item, or one `None` if there are none.
fn or_any<T>(items: impl IntoIterator<Item = T>) -> Vec<Option<T>> {
    let all = Vec::from_iter(items.into_iter().map(Some));
    if all.is_empty() { vec![None] } else { all }
}

impl Flags {
    fn resources(&self) -> Vec<(Kind, Option<Pattern>, String)> {
        let pattern = self.resource_pattern_type;
        let named = [
            (Kind::Topic, &self.topic),
            (Kind::Group, &self.group),
            (Kind::TransactionalId, &self.transactional_id),
        ];
        let named = named
            .into_iter()
            .flat_map(|(kind, names)| names.iter().map(move |name| (kind, pattern, name.clone())));
        let jobs = self.job.iter().map(|name| match name.as_str() {
            EVERY => (Kind::TransactionalId, Some(Pattern::Prefixed), logmill_processor::job_id("")),
            _ => (Kind::TransactionalId, pattern, logmill_processor::job_id(name)),
        });
        let cluster =
            self.cluster.then(|| (Kind::Cluster, Some(Pattern::Literal), Resource::CLUSTER.name.to_owned()));
        named.chain(jobs).chain(cluster).collect()
    }

    fn principals(&self) -> Vec<(Permission, String)> {
        let principal = |name: &String| {
            format!("{PRINCIPAL_PREFIX}{}", name.strip_prefix(PRINCIPAL_PREFIX).unwrap_or(name))
        };
        let allowed = self.allow_principal.iter().map(|name| (Permission::Allow, principal(name)));
        let denied = self.deny_principal.iter().map(|name| (Permission::Deny, principal(name)));
        allowed.chain(denied).collect()
    }

    /// One for each combination. A part that no flag names matches any.
    fn filters(&self) -> Vec<DeleteAclsFilter> {
        let mut filters = Vec::new();
        for resource in or_any(self.resources()) {
            let (kind, pattern, name) = match resource {
                Some((kind, pattern, name)) => (kind as i8, pattern, Some(name)),
                None => (ANY, self.resource_pattern_type, None),
            };
            for user in or_any(self.principals()) {
                let (permission, principal) = user.unzip();
                for operation in or_any(&self.operation) {
                    let filter = DeleteAclsFilter::default()
                        .with_resource_type_filter(kind)
                        .with_pattern_type_filter(pattern.map_or(ANY, |it| it as i8))
                        .with_resource_name_filter(name.as_deref().map(wire_text))
                        .with_principal_filter(principal.as_deref().map(wire_text))
                        .with_permission_type(permission.map_or(ANY, |it| it as i8))
                        .with_operation(operation.map_or(ANY, |it| *it as i8));
                    for host in or_any(&self.host) {
                        filters.push(filter.clone().with_host_filter(host.map(|it| wire_text(it))));
                    }
                }
            }
        }
        filters
    }

    /// A filter may leave parts open, but a new ACL may not.
    fn check_for_creation(&self) -> Result<()> {
        let resources = self.resources();
        ensure!(!self.principals().is_empty(), "name a user with --allow-principal or --deny-principal");
        ensure!(
            !resources.is_empty(),
            "name a resource with --topic, --group, --transactional-id, --job or --cluster"
        );
        ensure!(!self.operation.is_empty(), "name an operation, as in --operation read,write");
        for operation in &self.operation {
            let is_used = resources.iter().any(|(kind, ..)| applies(*operation, *kind));
            ensure!(is_used, "{} applies to none of these resources", operation.name());
        }
        for (kind, pattern, name) in resources {
            let known = Vec::from_iter(kind.operations().iter().map(|each| each.name())).join(", ");
            ensure!(
                self.operation.iter().any(|each| applies(*each, kind)),
                "the operations on {name} are {known}"
            );
            let is_starred = name.ends_with(EVERY) && (name != EVERY || pattern == Some(Pattern::Prefixed));
            ensure!(
                !is_starred,
                "* stands only by itself; for a prefix leave it out, and add --resource-pattern-type prefixed"
            );
        }
        Ok(())
    }
}

fn applies(operation: Operation, kind: Kind) -> bool {
    operation == Operation::All || kind.operations().contains(&operation)
}

/// An ACL as it is on the wire. A listing is sorted by these fields, in their order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Entry {
    principal: StrBytes,
    host: StrBytes,
    name: StrBytes,
    permission: i8,
    operation: i8,
    kind: i8,
    pattern: i8,
}

pub(crate) fn run(command: Command, target: &Target) -> Result<()> {
    let mut client = target.connect()?;
    let mut entries = match command {
        Command::Create(flags) => create(&mut client, &flags)?,
        Command::List(flags) => list(&mut client, &flags)?,
        Command::Delete(flags) => delete(&mut client, &flags)?,
    };
    entries.sort();
    entries.dedup();
    let rows = entries.iter().map(|it| {
        row![
            it.principal.as_str(),
            it.host.as_str(),
            Permission::from_code(it.permission).map(Permission::name),
            Operation::from_code(it.operation).map(Operation::name),
            Kind::from_code(it.kind).map(Kind::name),
            it.name.as_str(),
            Pattern::from_code(it.pattern).map(Pattern::name)
        ]
    });
    Table::new(
        &["principal", "host", "permission", "operation", "resource_type", "resource_name", "pattern_type"],
        rows,
    )
    .print(target.format())
}

fn create(client: &mut Client, flags: &Flags) -> Result<Vec<Entry>> {
    flags.check_for_creation()?;
    let creations = flags.filters().into_iter().filter_map(|each| {
        if !applies(Operation::from_code(each.operation)?, Kind::from_code(each.resource_type_filter)?) {
            return None;
        }
        let pattern = Pattern::from_code(each.pattern_type_filter).unwrap_or(Pattern::Literal);
        let creation = AclCreation::default()
            .with_resource_type(each.resource_type_filter)
            .with_resource_pattern_type(pattern as i8)
            .with_resource_name(each.resource_name_filter?)
            .with_principal(each.principal_filter?)
            .with_host(each.host_filter.unwrap_or(EVERY.into()));
        Some(creation.with_operation(each.operation).with_permission_type(each.permission_type))
    });
    let request = CreateAclsRequest::default().with_creations(creations.collect());
    client.ask_controller(|broker| {
        Ok(broker
            .call(&request)?
            .results
            .iter()
            .try_for_each(|each| check(each.error_code, each.error_message.as_ref()))?)
    })?;
    let entry = |it: AclCreation| Entry {
        principal: it.principal,
        host: it.host,
        name: it.resource_name,
        permission: it.permission_type,
        operation: it.operation,
        kind: it.resource_type,
        pattern: it.resource_pattern_type,
    };
    Ok(request.creations.into_iter().map(entry).collect())
}

fn list(client: &mut Client, flags: &Flags) -> Result<Vec<Entry>> {
    let mut entries = Vec::new();
    for filter in flags.filters() {
        let request = DescribeAclsRequest::default()
            .with_resource_type_filter(filter.resource_type_filter)
            .with_resource_name_filter(filter.resource_name_filter)
            .with_pattern_type_filter(filter.pattern_type_filter)
            .with_principal_filter(filter.principal_filter)
            .with_host_filter(filter.host_filter)
            .with_operation(filter.operation)
            .with_permission_type(filter.permission_type);
        let answer = client.ask_any(|broker| broker.call(&request))?;
        check(answer.error_code, answer.error_message.as_ref())?;
        for on in answer.resources {
            entries.extend(on.acls.into_iter().map(|it| Entry {
                principal: it.principal,
                host: it.host,
                name: on.resource_name.clone(),
                permission: it.permission_type,
                operation: it.operation,
                kind: on.resource_type,
                pattern: on.pattern_type,
            }));
        }
    }
    Ok(entries)
}

fn delete(client: &mut Client, flags: &Flags) -> Result<Vec<Entry>> {
    let is_narrow = !flags.principals().is_empty() || !flags.resources().is_empty();
    ensure!(is_narrow, "name a user or a resource, or every ACL would go");
    let (request, mut entries) = (DeleteAclsRequest::default().with_filters(flags.filters()), Vec::new());
    for result in client.ask_controller(|broker| broker.call(&request))?.filter_results {
        check(result.error_code, result.error_message.as_ref())?;
        for it in result.matching_acls {
            check(it.error_code, it.error_message.as_ref())?;
            entries.push(Entry {
                principal: it.principal,
                host: it.host,
                name: it.resource_name,
                permission: it.permission_type,
                operation: it.operation,
                kind: it.resource_type,
                pattern: it.pattern_type,
            });
        }
    }
    ensure!(!entries.is_empty(), "no ACL matches; see `logmill acl list`");
    Ok(entries)
}
