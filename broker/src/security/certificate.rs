//! What a certificate says: when it expires, and which user it names under `ssl.principal.mapping.rules`.

use regex::Regex;
use x509_cert::Certificate;
use x509_cert::der::Decode;

/// The first that matches the whole subject decides.
pub(super) struct Rules(Vec<Rule>);

struct Rule {
    pattern: Regex,
    replacement: String,
    change_case: fn(&str) -> String,
}

impl Rules {
    pub fn parse(text: &str) -> Result<Self, String> {
        let compile = |pattern: &str| Regex::new(pattern).map_err(|error| error.to_string());
        let form = compile(r"^\s*(?:DEFAULT|RULE:((?:\\.|[^\\/])*)/((?:\\.|[^\\/])*)/([LU]?))\s*(?:,|$)")?;
        // Java takes `$1_x` for a group and then text.
        let (group, mut rest, mut rules) = (compile(r"\$(\d+)")?, text, Vec::new());
        while !rest.trim().is_empty() {
            let found = form
                .captures(rest)
                .ok_or("write DEFAULT or RULE:pattern/replacement/[L|U], with commas between")?;
            let part =
                |index, default| found.get(index).map_or(default, |part| part.as_str()).replace(r"\/", "/");
            let fault = |cause: String| cause.lines().last().unwrap_or_default().to_owned();
            rules.push(Rule {
                pattern: compile(&format!("^(?:{})$", part(1, ".*"))).map_err(fault)?,
                replacement: group.replace_all(&part(2, "$0"), "$${$1}").into_owned(),
                change_case: match &*part(3, "") {
                    "L" => str::to_lowercase,
                    "U" => str::to_uppercase,
                    _ => str::to_owned,
                },
            });
            rest = &rest[found[0].len()..];
        }
        Ok(Self(rules))
    }

    pub fn apply(&self, subject: &str) -> Result<String, String> {
        let rule = self.0.iter().find(|rule| rule.pattern.is_match(subject));
        let name = rule.map(|rule| (rule.change_case)(&rule.pattern.replace(subject, &rule.replacement)));
        name.filter(|name| !name.is_empty())
            .ok_or_else(|| format!("ssl.principal.mapping.rules give no name for the subject {subject:?}"))
    }

    pub fn user(&self, certificate: &[u8]) -> Result<String, String> {
        self.apply(&parse(certificate)?.tbs_certificate.subject.to_string())
    }
}

fn parse(certificate: &[u8]) -> Result<Certificate, String> {
    Certificate::from_der(certificate).map_err(|error| format!("the certificate cannot be read: {error}"))
}

/// In seconds since 1970.
pub(super) fn expiry_s(certificate: &[u8]) -> Result<u64, String> {
    Ok(parse(certificate)?.tbs_certificate.validity.not_after.to_unix_duration().as_secs())
}
