//! Pairs the claims or the Secrets of a release with those of the release that takes its place.

/// The Helm names of the two releases.
#[derive(Clone, Copy)]
pub struct Rename<'a> {
    pub old: &'a str,
    pub new: &'a str,
}

impl Rename<'_> {
    /// The one of `candidates` that is `name` under the new release.
    pub fn counterpart<'c>(self, name: &str, candidates: &[&'c str]) -> Option<&'c str> {
        let with = |test: &dyn Fn(&str) -> bool| {
            let mut found = candidates.iter().copied().filter(|candidate| test(candidate));
            found.next().filter(|_| found.next().is_none())
        };
        with(&|candidate| self.spellings(name).any(|spelling| spelling == candidate))
            // A chart leaves its own name out where the release's name has it.
            .or_else(|| with(&|candidate| self.rest(candidate) == self.rest(name)))
    }

    /// What the chart would probably call it. `None` if the name does not have the release's.
    pub fn guess(self, name: &str) -> Option<String> {
        self.spellings(name).next()
    }

    /// The name with each place that has the old release's name, in turn, changed to the new one's.
    fn spellings(self, name: &str) -> impl Iterator<Item = String> {
        name.match_indices(self.old).filter_map(move |(start, _)| {
            let (before, after) = (&name[..start], &name[start + self.old.len()..]);
            let is_whole = (before.is_empty() || before.ends_with('-'))
                && (after.is_empty() || after.starts_with('-'));
            is_whole.then(|| format!("{before}{}{after}", self.new))
        })
    }

    /// Its words that are in neither release's name.
    fn rest(self, name: &str) -> Vec<&str> {
        let is_of_release =
            |word: &str| self.old.split('-').chain(self.new.split('-')).any(|it| it == word);
        name.split('-').filter(|word| !is_of_release(word)).collect()
    }
}

#[cfg(test)]
#[test]
#[rustfmt::skip]
fn a_name_is_paired_only_where_one_candidate_fits() {
    for (old, new, name, candidates, expected) in [
        ("db", "pg", "db", &["pg", "pg-cache"][..], Some("pg")),
        ("db", "pg", "data-db-1", &["data-pg-0", "data-pg-1"], Some("data-pg-1")),
        ("data", "pg", "data-data-0", &["data-pg-0"], Some("data-pg-0")),
        ("db", "postgresql", "data-db-postgresql-0", &["data-postgresql-0"], Some("data-postgresql-0")),
        ("db", "db", "db-auth", &["db-auth", "db-tls"], Some("db-auth")),
        ("db", "pg", "config", &["config"], Some("config")),
        ("db", "pg", "db-config", &["pg-cache"], None),
        ("db", "pg", "mongodb-config", &["mongopg-config"], None),
        ("db", "pg", "db-db", &["pg-db", "db-pg"], None),
    ] {
        assert_eq!(Rename { old, new }.counterpart(name, candidates), expected, "{name}");
    }
}
