use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::acl::{ANY, Acl, Acls};
use super::certificate::Rules;
use super::scram::{self, Challenge, Credential, Hash};
use super::*;

fn pick<T: Copy>(random: &mut SmallRng, all: &[T]) -> T {
    all[random.random_range(0..all.len())]
}

fn name(random: &mut SmallRng) -> String {
    (0..random.random_range(1..5)).map(|_| pick(random, &['a', 'b', 'é', 'è'])).collect()
}

#[test]
fn the_index_decides_as_a_look_at_every_acl_does() {
    use Operation::*;
    let (random, user) = (&mut SmallRng::seed_from_u64(1), User::new(Some("ann"), [10, 0, 0, 1].into()));
    let (mut index, mut all, mut verdicts) =
        (Acls::default(), Vec::<Acl>::new(), std::collections::BTreeSet::new());
    for _ in 0..3000 {
        let acl = Acl {
            kind: pick(random, &[Kind::Topic, Kind::Group]),
            pattern: pick(random, Pattern::ALL),
            name: if random.random_bool(0.03) { ANY.to_owned() } else { name(random) },
            principal: pick(random, &["User:ann", "User:bob", "User:*"]).to_owned(),
            host: pick(random, &[ANY, "10.0.0.1", "10.0.0.2"]).to_owned(),
            operation: pick(random, &[All, Read, Describe]),
            permission: pick(random, &[Permission::Allow, Permission::Allow, Permission::Deny]),
        };
        if !all.contains(&acl) {
            index.insert(acl.clone());
            all.push(acl);
        }
        if all.len() > 30 {
            index.remove(&all.swap_remove(random.random_range(0..all.len())));
        }
        let (topic, asked) = (name(random), pick(random, &[Read, Write, Describe]));
        let about = Vec::from_iter(all.iter().filter(|acl| acl.kind == Kind::Topic && acl.covers(&topic)));
        let has = |permission, operations: &[Operation]| {
            let own = about.iter().filter(|acl| acl.principal != "User:bob" && acl.host != "10.0.0.2");
            own.into_iter().any(|acl| acl.permission == permission && operations.contains(&acl.operation))
        };
        let implying = if asked == Describe { Read } else { asked };
        let is_allowed =
            has(Permission::Allow, &[All, asked, implying]) && !has(Permission::Deny, &[All, asked]);
        let verdict = index.allow(&user, asked, Resource::topic(&topic));
        assert_eq!(
            verdict,
            (!about.is_empty()).then_some(is_allowed),
            "{asked:?} on {topic} under {about:?}"
        );
        verdicts.insert(verdict);
    }
    assert_eq!((verdicts.len(), index.iter().count()), (3, all.len()));
}

/// `edit` changes each of the client's messages on its way.
fn log_in(hash: Hash, password: &str, edit: impl Fn(&str) -> String) -> Result<(), &'static str> {
    let mut challenge = None::<Challenge>;
    scram::log_in(hash, ("a,b=é", password), |message| match &challenge {
        Some(challenge) => challenge.verify(&edit(message)),
        None => {
            let (made, answer) = Challenge::new(hash, &edit(message), |user| {
                assert_eq!(user, "a,b=é");
                Credential::of_password(hash, b"right", scram::new_salt(), 4096)
            })?;
            challenge = Some(made);
            Ok(answer)
        }
    })?
}

#[test]
fn scram_takes_only_the_right_password_in_an_untouched_exchange() {
    for hash in Hash::ALL {
        assert_eq!(log_in(hash, "right", str::to_owned), Ok(()));
        assert_eq!(log_in(hash, "wrong", str::to_owned), Err(scram::WRONG));
    }
    for (from, to) in [
        ("n,,", "y,,"),
        ("n,,", "n,a=root,"),
        ("n,,", "p=tls-unique,,"),
        ("biws,r=", "biws,r=x"),
        (",p=", ",p=AAAA"),
    ] {
        assert!(log_in(Hash::Sha256, "right", |message| message.replacen(from, to, 1)).is_err(), "{to}");
    }
}

#[test]
fn the_first_rule_that_matches_a_subject_names_the_user() {
    let rules = r"RULE:^CN=(.*?),OU=Services$/$1_x/L, RULE:CN=([a-z]*)\/(.*)/$2@$1/U";
    let apply = |rules: &str, subject| Rules::parse(rules).unwrap().apply(subject);
    assert_eq!(apply(rules, "CN=Pay,OU=Services").unwrap(), "pay_x");
    assert_eq!(apply(rules, "CN=eu/ann").unwrap(), "ANN@EU");
    assert!(apply(rules, "O=Other,CN=eu/ann").is_err());
    assert_eq!(apply(&format!("{rules},DEFAULT"), "CN=Ann,O=Other").unwrap(), "CN=Ann,O=Other");
    assert!(apply("DEFAULT", "").is_err());
    assert!(["RULE:a/b", "RULE:(/b/", "default"].iter().all(|text| Rules::parse(text).is_err()));
}
