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

    fn filters(&self) -> Vec<DeleteAclsFilter> {
        let principal = |name: &String| {
            format!("{PRINCIPAL_PREFIX}{}", name.strip_prefix(PRINCIPAL_PREFIX).unwrap_or(name))
        };
        let allowed = self.allow_principal.iter().map(|name| (Permission::Allow, principal(name)));
        let users =
            or_any(allowed.chain(self.deny_principal.iter().map(|name| (Permission::Deny, principal(name)))));
        let mut filters = Vec::new();
        for resource in or_any(self.resources()) {
            for (user, operation) in
                users.iter().flat_map(|user| or_any(&self.operation).into_iter().map(move |it| (user, it)))
            {
                let filter = DeleteAclsFilter::default()
                    .with_resource_type_filter(resource.as_ref().map_or(ANY, |(kind, ..)| *kind as i8))
                    .with_pattern_type_filter(
                        resource
                            .as_ref()
                            .map_or(self.resource_pattern_type, |it| it.1)
                            .map_or(ANY, |it| it as i8),
                    )
                    .with_resource_name_filter(resource.as_ref().map(|(.., name)| wire_text(name)))
                    .with_principal_filter(user.as_ref().map(|(_, name)| wire_text(name)))
                    .with_permission_type(user.as_ref().map_or(ANY, |(permission, _)| *permission as i8))
                    .with_operation(operation.map_or(ANY, |operation| *operation as i8));
                filters.extend(
                    or_any(&self.host)
                        .into_iter()
                        .map(|host| filter.clone().with_host_filter(host.map(|it| wire_text(it)))),
                );
            }
        }
        filters
    }
}

/// Its principal, host and resource; and its permission, operation, resource type and pattern type, by their numbers.
type Entry = ([StrBytes; 3], [i8; 4]);

pub(crate) fn run(command: Command, target: &Target) -> Result<()> {
    let mut client = target.connect()?;
    let mut entries = match command {
        Command::Create(flags) => create(&mut client, &flags)?,
        Command::List(flags) => list(&mut client, &flags)?,
        Command::Delete(flags) => delete(&mut client, &flags)?,
    };
    entries.sort();
    entries.dedup();
    let rows = entries.iter().map(|([principal, host, name], [permission, operation, kind, pattern])| {
        let (permission, operation) = (
            Permission::from_code(*permission).map(Permission::name),
            Operation::from_code(*operation).map(Operation::name),
        );
        let (kind, pattern) =
            (Kind::from_code(*kind).map(Kind::name), Pattern::from_code(*pattern).map(Pattern::name));
        row![principal.as_str(), host.as_str(), permission, operation, kind, name.as_str(), pattern]
    });
    Table::new(
        &["principal", "host", "permission", "operation", "resource_type", "resource_name", "pattern_type"],
        rows,
    )
    .print(target.format())
}

fn create(client: &mut Client, flags: &Flags) -> Result<Vec<Entry>> {
    ensure!(
        flags.allow_principal.len() + flags.deny_principal.len() > 0,
        "name a user with --allow-principal or --deny-principal"
    );
    ensure!(
        !flags.resources().is_empty(),
        "name a resource with --topic, --group, --transactional-id, --job or --cluster"
    );
    ensure!(!flags.operation.is_empty(), "name an operation, as in --operation read,write");
    let applies = |operation: Operation, kind: Kind| {
        operation == Operation::All || kind.operations().contains(&operation)
    };
    for operation in &flags.operation {
        let is_used = flags.resources().iter().any(|(kind, ..)| applies(*operation, *kind));
        ensure!(is_used, "{} applies to none of these resources", operation.name());
    }
    for (kind, pattern, name) in flags.resources() {
        let known = Vec::from_iter(kind.operations().iter().map(|each| each.name())).join(", ");
        ensure!(
            flags.operation.iter().any(|each| applies(*each, kind)),
            "the operations on {name} are {known}"
        );
        let is_starred = name.ends_with(EVERY) && (name != EVERY || pattern == Some(Pattern::Prefixed));
        ensure!(
            !is_starred,
            "* stands only by itself; for a prefix leave it out, and add --resource-pattern-type prefixed"
        );
    }
    let creations = flags.filters().into_iter().filter_map(|each| {
        applies(Operation::from_code(each.operation)?, Kind::from_code(each.resource_type_filter)?)
            .then_some(())?;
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
    let entry = |it: AclCreation| {
        (
            [it.principal, it.host, it.resource_name],
            [it.permission_type, it.operation, it.resource_type, it.resource_pattern_type],
        )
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
            entries.extend(on.acls.into_iter().map(|it| {
                (
                    [it.principal, it.host, on.resource_name.clone()],
                    [it.permission_type, it.operation, on.resource_type, on.pattern_type],
                )
            }));
        }
    }
    Ok(entries)
}

fn delete(client: &mut Client, flags: &Flags) -> Result<Vec<Entry>> {
    let is_narrow = flags.allow_principal.len() + flags.deny_principal.len() + flags.resources().len() > 0;
    ensure!(is_narrow, "name a user or a resource, or every ACL would go");
    let (request, mut entries) = (DeleteAclsRequest::default().with_filters(flags.filters()), Vec::new());
    for result in client.ask_controller(|broker| broker.call(&request))?.filter_results {
        check(result.error_code, result.error_message.as_ref())?;
        for it in result.matching_acls {
            check(it.error_code, it.error_message.as_ref())?;
            entries.push((
                [it.principal, it.host, it.resource_name],
                [it.permission_type, it.operation, it.resource_type, it.pattern_type],
            ));
        }
    }
    ensure!(!entries.is_empty(), "no ACL matches; see `logmill acl list`");
    Ok(entries)
}
