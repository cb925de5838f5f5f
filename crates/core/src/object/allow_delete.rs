//! The annotation `helmfence.dev/allow-delete`, which names the objects that Flux may delete.

use wildmatch::WildMatch;

use super::{ALLOW_DELETE, Object, ObjectId};
use crate::kind::Kind;

#[derive(Debug, Default)]
pub struct AllowDelete<'a> {
    pub entries: Vec<AllowEntry<'a>>,
    /// These allow nothing.
    pub unreadable: Vec<&'a str>,
}

/// One entry. In each part, `*` stands for any text and `?` for one character.
#[derive(Clone, Copy, Debug, derive_more::Display)]
#[display("{text}")]
pub struct AllowEntry<'a> {
    text: &'a str,
    form: Form<'a>,
}

#[derive(Clone, Copy, Debug)]
enum Form<'a> {
    Everything,
    /// Of an object that has no namespace.
    Name(&'a str),
    /// `NAMESPACE/NAME`, or `KIND/NAME` for a kind that has no namespace.
    Pair(&'a str, &'a str),
    Full {
        kind: &'a str,
        namespace: &'a str,
        name: &'a str,
    },
}

impl<'a> AllowDelete<'a> {
    /// Only a Kustomization's counts.
    pub fn of(object: &'a Object) -> Self {
        match object.annotation(ALLOW_DELETE) {
            Some(text) if object.id.kind == Kind::Kustomization => Self::parse(text),
            _ => Self::default(),
        }
    }

    /// Reads a list as people write one: with commas, semicolons, lines or spaces, or as YAML.
    pub fn parse(text: &'a str) -> Self {
        let mut parsed = Self::default();
        let lines = text.lines().filter_map(|line| line.split('#').next());
        for item in lines.flat_map(|line| line.split([',', ';'])) {
            let words =
                item.split_whitespace().map(|word| word.trim_matches(['[', ']', '"', '\'']));
            let words = Vec::from_iter(words.filter(|word| !["", "-"].contains(word)));
            // Otherwise "not apps/db" would allow that, and "apps/ *" everything.
            let is_prose = words.len() > 1 && !words.iter().all(|word| word.contains('/'));
            match words.into_iter().map(AllowEntry::parse).collect::<Option<Vec<_>>>() {
                Some(entries) if !is_prose => parsed.entries.extend(entries),
                _ => parsed.unreadable.push(item.trim()),
            }
        }
        parsed
    }

    pub fn names(&self, id: &ObjectId) -> bool {
        self.entries.iter().any(|entry| entry.names(id))
    }

    /// A sentence on the entries that allow nothing, if there are any.
    pub fn complaint(&self, kustomization: &ObjectId) -> Option<String> {
        if self.unreadable.is_empty() {
            return None;
        }
        let quoted = crate::text::some_of(self.unreadable.iter().map(|it| format!("{it:?}")));
        Some(format!(
            "{ALLOW_DELETE} on {kustomization:#} has {quoted}, which allows nothing. Write \
             NAMESPACE/NAME or KIND/NAMESPACE/NAME, with commas between the entries."
        ))
    }
}

impl<'a> AllowEntry<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let is_valid = |c: char| c.is_ascii_alphanumeric() || "*?.-_:".contains(c);
        let parts = Vec::from_iter(text.split('/'));
        if parts.iter().any(|part| part.is_empty() || !part.chars().all(is_valid)) {
            return None;
        }
        let form = match parts[..] {
            ["*"] => Form::Everything,
            [name] => Form::Name(name),
            // Such as `HelmRelease/db`, which can name nothing.
            [kind, _]
                if Kind::named(kind).is_some_and(|it| it.is_namespaced() && it != Kind::Bucket) =>
            {
                return None;
            }
            [first, name] => Form::Pair(first, name),
            [kind, namespace, name] => Form::Full { kind, namespace, name },
            _ => return None,
        };
        Some(Self { text, form })
    }

    /// Whether it has no wildcard.
    pub fn is_exact(&self) -> bool {
        !has_wildcard(self.text)
    }

    pub fn names(&self, id: &ObjectId) -> bool {
        let has_namespace = !id.namespace.is_empty();
        match self.form {
            Form::Everything => true,
            Form::Name(name) => !has_namespace && matches(name, &id.name),
            Form::Pair(namespace, name) if has_namespace => {
                matches(namespace, &id.namespace) && matches(name, &id.name)
            }
            Form::Pair(..) if id.kind == Kind::Namespace && self.names_all_in(&id.name) => true,
            // `account/*` means a namespace, and not every cloud account.
            Form::Pair(kind, name) if has_wildcard(name) && matches!(id.kind, Kind::Other(_)) => {
                (kind == id.kind.name() || kind == id.kind.resource() || kind == "*")
                    && matches(name, &id.name)
            }
            Form::Pair(kind, name) => is_kind(kind, &id.kind) && matches(name, &id.name),
            Form::Full { kind, namespace, name } if has_namespace => {
                is_kind(kind, &id.kind)
                    && matches(namespace, &id.namespace)
                    && matches(name, &id.name)
            }
            // A chart does not say that a custom kind has no namespace, so `preview` gives it the release's.
            Form::Full { kind, name, .. } => {
                matches!(id.kind, Kind::Other(_)) && kind == id.kind.name() && name == id.name
            }
        }
    }

    /// Whether it is `NAMESPACE/*` for this namespace, or `*`.
    pub fn names_all_in(&self, namespace: &str) -> bool {
        match self.form {
            Form::Everything => true,
            Form::Pair(pattern, "*") => matches(pattern, namespace),
            _ => false,
        }
    }
}

fn has_wildcard(text: &str) -> bool {
    text.contains(['*', '?'])
}

fn matches(pattern: &str, text: &str) -> bool {
    WildMatch::new(pattern).matches(text)
}

fn is_kind(word: &str, kind: &Kind) -> bool {
    word == "*" || kind.answers_to(word) || kind.resource().eq_ignore_ascii_case(word)
}

#[cfg(test)]
#[rustfmt::skip]
mod tests {
    use super::*;

    #[test]
    fn an_entry_names_only_what_its_writer_meant() {
        let kafka = ObjectId::new(Kind::of("kafka.strimzi.io", "Kafka"), "prod", "events");
        let bucket = ObjectId::new(Kind::of("s3.aws.upbound.io", "Bucket"), "", "logs");
        let (db, apps) = (ObjectId::release("apps", "db"), ObjectId::of_namespace("apps"));
        for (entry, id, expected) in [
            ("*", &db, true),
            ("*", &bucket, true),
            ("apps/db", &db, true),
            ("apps/*", &db, true),
            ("*/d?", &db, true),
            ("hr/apps/db", &db, true),
            ("HelmRelease/*/*", &db, true),
            ("pvc/apps/db", &db, false),
            ("db", &db, false),
            ("app*", &db, false),
            ("kafka/*", &kafka, false),
            ("kafka/events", &kafka, false),
            ("Kafka/prod/events", &kafka, true),
            ("kafka.kafka.strimzi.io/prod/*", &kafka, true),
            ("apps/*", &apps, true),
            ("apps/d*", &apps, false),
            ("apps", &apps, true),
            ("ns/app*", &apps, true),
            ("other/*", &apps, false),
            ("Bucket/logs", &bucket, true),
            ("bucket/logs", &bucket, true),
            ("Bucket/*", &bucket, true),
            ("bucket/*", &bucket, false),
            ("Bucket/apps/logs", &bucket, true),
            ("Bucket/apps/*", &bucket, false),
            ("*/apps/logs", &bucket, false),
        ] {
            assert_eq!(AllowEntry::parse(entry).unwrap().names(id), expected, "{entry} of {id:#}");
        }
    }

    #[test]
    fn a_list_is_read_as_people_write_it_or_reported() {
        let both = &["a/b", "c/d"][..];
        for (text, entries, unreadable) in [
            (" a/b ,\r\n c/d,", both, &[][..]),
            ("a/b; c/d", both, &[]),
            ("a/b c/d", both, &[]),
            ("- a/b\n- \"c/d\"\n", both, &[]),
            ("['a/b', 'c/d']", both, &[]),
            ("a/b # gone, e/f\nc/d", both, &[]),
            ("# was: x, apps/db", &[], &[]),
            ("not apps/db, a/b", &["a/b"], &["not apps/db"]),
            ("HelmRelease apps/db", &[], &["HelmRelease apps/db"]),
            ("apps/ *", &[], &["apps/ *"]),
            ("HelmRelease/*, a/b/c/d, “a/b”, apps/", &[], &["HelmRelease/*", "a/b/c/d", "“a/b”", "apps/"]),
        ] {
            let parsed = AllowDelete::parse(text);
            assert_eq!(Vec::from_iter(parsed.entries.iter().map(|it| it.text)), entries, "{text}");
            assert_eq!(parsed.unreadable, unreadable, "{text}");
        }
    }
}
