//! Deletes one of Flux's CRDs while releases are installed.

use super::advice::Advice;
use super::{Case, Finding, Rule, Severity};
use crate::prelude::*;

pub const RULE: Rule =
    Rule::new("crd-deleted", &[Kind::Crd], Severity::Warn, check).reading_others();

fn check(case: &Case) -> Option<Finding> {
    let crd = Some(&case.write.object().id).filter(|it| it.is_flux_crd())?;
    let installed = case.graph?.objects().filter(|it| it.is_release() && it.is_installed());
    let releases = &Vec::from_iter(installed.map(|it| &it.id));
    let effect = match &crd.name {
        name if *name == Kind::HelmRelease.resource() => "uninstalls every release",
        name if *name == Kind::Kustomization.resource() => "prunes what they have applied",
        _ => "cannot use them any more",
    };
    let remove = Advice::new("remove Flux and keep the workloads", "flux uninstall".to_owned());
    (!releases.is_empty()).then(|| Finding {
        stake: format!(
            "takes every object of its kind with it, past admission, and a running Flux then \
             {effect}. Installed now: {}.",
            some_of(releases)
        ),
        advice: vec![remove],
    })
}

#[cfg(test)]
#[test]
#[rustfmt::skip]
fn fluxs_crds_go_after_the_releases() {
    use super::testing::*;
    use super::testing::labelled_only::delete;

    let crd = |name| delete(bare(Kind::Crd, "", name));
    table(&RULE, [
        ("HelmRelease", Warn, crd("helmreleases.helm.toolkit.fluxcd.io").among([installed()])),
        ("a source", Warn, crd("gitrepositories.source.toolkit.fluxcd.io").among([installed()])),
        ("nothing installed", Off, crd("helmreleases.helm.toolkit.fluxcd.io").among([installed().uninstalled()])),
        ("not Flux's", Off, crd("widgets.example.com").among([installed()])),
    ]);
}
