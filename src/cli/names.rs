//! Reads the names of objects: `NAME`, `NAMESPACE/NAME`, `KIND/NAME` and `KIND/NAMESPACE/NAME`.

use super::args::NamespaceArgs;
use crate::prelude::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum Choice {
    #[value(alias = "hr", alias = "helmreleases")]
    Helmrelease,
    #[value(alias = "ks", alias = "kustomizations")]
    Kustomization,
    All,
}

#[derive(Clone, Copy, Debug, Default, clap::Args)]
pub struct KindArgs {
    /// Which kinds are meant [default: helmrelease, or the kind in a name such as ks/NAME]
    #[arg(long, ignore_case = true)]
    kind: Option<Choice>,
}

impl KindArgs {
    pub fn given(self) -> Option<&'static [Kind]> {
        self.kind.map(|choice| match choice {
            Choice::Helmrelease => &[Kind::HelmRelease],
            Choice::Kustomization => &[Kind::Kustomization][..],
            Choice::All => RECONCILED,
        })
    }

    pub fn kinds(self) -> &'static [Kind] {
        self.given().unwrap_or(&[Kind::HelmRelease])
    }
}

/// How one command reads names.
#[derive(Clone, Copy)]
pub struct Names<'a> {
    pub cluster: &'a Cluster,
    pub namespace: &'a NamespaceArgs,
    pub kind: KindArgs,
    /// The kinds that a name may begin with.
    pub prefixes: &'static [Kind],
    /// Whether it may also begin with any kind that the cluster serves.
    pub takes_any_kind: bool,
}

impl<'a> Names<'a> {
    pub fn new(
        cluster: &'a Cluster,
        namespace: &'a NamespaceArgs,
        prefixes: &'static [Kind],
    ) -> Self {
        Self { cluster, namespace, kind: KindArgs::default(), prefixes, takes_any_kind: false }
    }

    pub fn of_any_kind(cluster: &'a Cluster, namespace: &'a NamespaceArgs) -> Self {
        Self { takes_any_kind: true, ..Self::new(cluster, namespace, CACHED) }
    }

    /// What a name can stand for: more than one object only with `--kind all`.
    pub fn ids(self, text: &str) -> Result<Vec<ObjectId>> {
        let default = self.namespace.or_default(self.cluster);
        let id = |kind: &Kind, name: &str| {
            let mistake = || bad_input(format!("{name} is not the name of a {kind}"));
            ObjectId::parse(kind.clone(), name, default).ok_or_else(mistake)
        };
        let prefixed = text.split_once('/').and_then(|(word, rest)| {
            Some((self.prefixes.iter().find(|kind| kind.answers_to(word))?, rest))
        });
        match prefixed {
            Some((kind, rest)) => Ok(vec![id(kind, rest)?]),
            None => self.kind.kinds().iter().map(|kind| id(kind, text)).collect(),
        }
    }

    /// What the name stands for if its first word is a kind, as kubectl would read it.
    async fn of_served_kind(self, text: &str) -> Result<Option<ObjectId>> {
        let is_other =
            |word: &str| self.takes_any_kind && !self.prefixes.iter().any(|it| it.answers_to(word));
        let Some((word, rest)) = text.split_once('/').filter(|(word, _)| is_other(word)) else {
            return Ok(None);
        };
        let Some(served) = self.cluster.known_kinds().await?.called(word) else { return Ok(None) };
        let (namespace, name) =
            rest.split_once('/').unwrap_or((self.namespace.or_default(self.cluster), rest));
        let id = ObjectId::new(served.kind.clone(), namespace, name).scoped(served.is_namespaced);
        let is_name = helmfence_core::name::is_namespace(namespace)
            && helmfence_core::name::is_path_segment(name);
        if is_name {
            Ok(Some(id))
        } else {
            Err(bad_input(format!("{rest} is not the name of a {}", id.kind)))
        }
    }

    /// `kafka/main` can be a Kafka, or the HelmRelease in namespace kafka. It is whichever exists.
    async fn look_up(self, text: &str) -> Result<Vec<Object>> {
        let (other, mut found) = (self.of_served_kind(text).await?, Vec::new());
        let mut ids =
            self.ids(text).or_else(|error| other.as_ref().map(|_| Vec::new()).ok_or(error))?;
        ids.extend(other.clone());
        let mut forbidden = None;
        for id in &ids {
            match self.cluster.read(id).await {
                Err(error) if error.is_forbidden() && other.is_some() => forbidden = Some(error),
                read => found.extend(read?),
            }
        }
        match (&found[..], other, forbidden) {
            ([], _, Some(error)) => Err(error.into()),
            ([], ..) => bail!("there is no {:#}", ids.iter().format(" and no ")),
            ([first, .., last], Some(other), _) if last.id == other => Err(bad_input(format!(
                "{text} is both {:#} and {other:#}; write {}/{} or {}",
                first.id,
                first.id.kind.short(),
                first.id,
                other.as_own_arguments()
            ))),
            _ => Ok(found),
        }
    }

    /// The named objects, each once. Every name must stand for at least one.
    pub async fn objects(self, names: &[String]) -> Result<Vec<Object>> {
        let mut objects: Vec<Object> = Vec::new();
        for name in names {
            let mut found = self.look_up(name).await?;
            found.retain(|new| !objects.iter().any(|it| it.id == new.id));
            objects.append(&mut found);
        }
        Ok(objects)
    }

    pub async fn object(self, name: &str) -> Result<Object> {
        let only = self.objects(&[name.to_owned()]).await?.into_iter().exactly_one().ok();
        only.with_context(|| {
            format!(
                "{name} is both a HelmRelease and a Kustomization; write hr/{name} or ks/{name}"
            )
        })
    }
}
