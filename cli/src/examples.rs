//! The examples that end each command's help. A test parses every one.

/// Each belongs to the command that it starts with, after any pipe.
const EXAMPLES: &str = r#"
logmill start
logmill start --listen 0.0.0.0:9092 --advertise kafka.example.com:9092 --set num.partitions=6
logmill start --node-id 2 --peer-listen 10.0.0.2:9645 --seeds 10.0.0.1:9645,10.0.0.2:9645,10.0.0.3:9645
logmill start --config /etc/logmill/logmill.toml --log-format json
logmill demo
logmill demo --nodes 3
logmill sql
logmill sql --propose readings
logmill sql --topic readings 'SELECT deviceId, MAX(temperature) FROM readings GROUP BY deviceId'
logmill sql --file tables.sql 'SELECT * FROM orders LIMIT 10' --format json
logmill job deploy alerts.sql --param limit=72
logmill job deploy alerts.sql --name alerts-v2 --dry-run
logmill job run report.sql --input orders=orders.jsonl
logmill job list --format json
logmill job status alerts
logmill job explain alerts
logmill job pause alerts
logmill job resume alerts
logmill job drain alerts
logmill job snapshot alerts
logmill job replay alerts
logmill job delete alerts alerts-v2
logmill transform init redact
logmill transform build redact
logmill transform deploy --file redact/redact.wasm -i orders -o orders-clean --from-offset +0
logmill transform list
logmill transform logs redact --follow
logmill transform pause redact
logmill transform resume redact
logmill transform delete redact
logmill topic create orders --partitions 6 --set retention.ms=86400000
logmill topic list
logmill topic describe orders
logmill topic alter orders --set cleanup.policy=compact
logmill topic delete orders
logmill topic trim orders --offset @2026-01-31
echo '{"id": 1}' | logmill topic produce orders --key 1
logmill topic consume orders --offset -10
logmill topic consume orders -n 3 -f '%k %v\n'
logmill group list
logmill group describe billing
logmill group seek billing --to @-1h --dry-run
logmill group delete billing
logmill txn list --open
logmill txn describe payments-1
logmill txn abort payments-1
logmill cluster health
logmill cluster nodes --admin https://logmill-1.example.com:9644 --user admin
logmill cluster decommission 4
logmill cluster rebalance --dry-run
logmill user create ann
cat password.txt | logmill user create billing --user admin --tls-ca ca.pem
logmill user update ann
logmill user list
logmill user delete ann
logmill user quota
logmill user quota billing --write 10MB --read 50MB
logmill user quota '*' --write none
logmill acl create --allow-principal billing --operation read --topic orders --group billing
logmill acl create --allow-principal ann --operation all --topic ann. --job ann. --resource-pattern-type prefixed
logmill acl list --allow-principal ann
logmill acl delete --allow-principal billing --topic orders
logmill backup /mnt/backups/monday
logmill backup s3://backups/logmill/monday
logmill restore /mnt/backups/monday
logmill storage verify --data-dir /var/lib/logmill
logmill storage dump --topic orders --partition 0 --records
logmill completion bash > ~/.local/share/bash-completion/completions/logmill
logmill completion fish > ~/.config/fish/completions/logmill.fish
"#;

/// Without what feeds it, and without where its output goes.
fn invocation(example: &str) -> &str {
    example.rsplit(" | ").next().and_then(|rest| rest.split(" > ").next()).unwrap_or(example)
}

fn of(path: &str) -> impl Iterator<Item = &'static str> {
    let start = format!("{path} ");
    EXAMPLES.lines().filter(move |example| format!("{} ", invocation(example)).starts_with(&start))
}

/// `path` is the words that lead to the command. One that has subcommands leaves the examples to them.
pub(crate) fn add(command: clap::Command, path: &str) -> clap::Command {
    if command.has_subcommands() {
        return command.mut_subcommands(|each| {
            let path = format!("{path} {}", each.get_name());
            add(each, &path)
        });
    }
    command.after_help(of(path).fold("Examples:".to_owned(), |text, example| format!("{text}\n  {example}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_example_is_a_valid_command() {
        for example in EXAMPLES.lines().skip(1) {
            // Every other part is in quotes.
            let parts = invocation(example).split('\'').enumerate();
            let words =
                parts.flat_map(
                    |(at, part)| if at % 2 == 1 { vec![part] } else { part.split_whitespace().collect() },
                );
            crate::command()
                .try_get_matches_from(words)
                .unwrap_or_else(|misuse| panic!("{example}: {misuse}"));
        }
    }

    #[test]
    fn every_command_has_an_example() {
        let mut commands = vec![("logmill".to_owned(), crate::command())];
        while let Some((path, command)) = commands.pop() {
            let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            assert!(command.has_subcommands() || help.contains(&path), "{path}");
            commands.extend(
                command.get_subcommands().map(|each| (format!("{path} {}", each.get_name()), each.clone())),
            );
        }
    }
}
