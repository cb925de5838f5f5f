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
}

impl<'a> Names<'a> {
    pub fn new(
        cluster: &'a Cluster,
        namespace: &'a NamespaceArgs,
        prefixes: &'static [Kind],
    ) -> Self {
        Self { cluster, namespace, kind: KindArgs::default(), prefixes }
    }

    /// What a name can stand for: more than one object only with `--kind all`.
    pub fn ids(self, text: &str) -> Result<Vec<ObjectId>> {
        let default = self.namespace.or_default(self.cluster);
        let id = |kind: &Kind, name: &str| {
            let (namespace, name) = match name.split_once('/') {
                _ if !kind.is_namespaced() => ("", name),
                parts => parts.unwrap_or((default, name)),
            };
            let id = ObjectId::new(kind.clone(), namespace, name);
            let mistake = || bad_input(format!("{id} is not the name of a {}", kind.name()));
            if id.is_well_formed() { Ok(id.clone()) } else { Err(mistake()) }
        };
        let prefixed = text.split_once('/').and_then(|(word, rest)| {
            Some((self.prefixes.iter().find(|kind| kind.answers_to(word))?, rest))
        });
        match prefixed {
            Some((kind, rest)) => Ok(vec![id(kind, rest)?]),
            None => self.kind.kinds().iter().map(|kind| id(kind, text)).collect(),
        }
    }

    /// The named objects, each once. Every name must stand for at least one.
    pub async fn objects(self, names: &[String]) -> Result<Vec<Object>> {
        let mut objects: Vec<Object> = Vec::new();
        for name in names {
            let (ids, mut found) = (self.ids(name)?, Vec::new());
            for id in &ids {
                found.extend(self.cluster.read(id).await?);
            }
            ensure!(!found.is_empty(), "there is no {:#}", ids.iter().format(" and no "));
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
