//! Which helm-controller a cluster runs, where its behaviour depends on that.

use itertools::Itertools;
use k8s_openapi::api::apps::v1::Deployment;

/// From 1.7, which has Helm 4.3, an uninstall skips objects that no longer carry the release's
/// names, and a reconcile unlocks a record that is stuck.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum HelmController {
    /// Not looked up, not readable, or several versions at once.
    #[default]
    Unknown,
    Before1_7,
    From1_7,
}

impl HelmController {
    /// Goes by the image tags in Flux's Deployments.
    pub fn of(deployments: &[Deployment]) -> Self {
        let mut versions = deployments.iter().flat_map(|deployment| {
            let pod = deployment.spec.as_ref().and_then(|spec| spec.template.spec.as_ref());
            let images = pod.into_iter().flat_map(|pod| &pod.containers).flat_map(|it| &it.image);
            // Until a rollout is over, a pod of any earlier version may be at work.
            let is_rolling_out =
                deployment.status.as_ref().is_some_and(|it| it.replicas != it.updated_replicas);
            let versions = images.filter_map(|image| Self::of_image(image));
            versions.map(move |version| if is_rolling_out { Self::Unknown } else { version })
        });
        versions.all_equal_value().unwrap_or_default()
    }

    /// `None` for another program's image.
    fn of_image(image: &str) -> Option<Self> {
        let (_, rest) = image.rsplit('/').next()?.split_once("helm-controller")?;
        let minor = rest.strip_prefix(":v1.").and_then(|it| it.split_once('.'));
        Some(match minor.and_then(|(minor, _)| minor.parse::<u32>().ok()) {
            Some(..7) => Self::Before1_7,
            Some(7..) => Self::From1_7,
            None => Self::Unknown,
        })
    }
}

#[cfg(test)]
#[test]
#[rustfmt::skip]
fn the_version_is_known_only_where_every_helm_controller_shows_the_same() {
    use HelmController::*;
    use serde_json::json;

    let deployment = |image: &&str| {
        let (image, updated) = image.strip_suffix(" rolling out").map_or((*image, 2), |it| (it, 1));
        let pod = json!({"spec": {"containers": [{"name": "manager", "image": image}]}});
        let status = json!({"replicas": 2, "updatedReplicas": updated});
        serde_json::from_value(json!({"spec": {"selector": {}, "template": pod}, "status": status})).unwrap()
    };
    for (images, expected) in [
        (&["fluxcd/helm-controller:v1.7.3", "fluxcd/source-controller:v1.5.0"][..], From1_7),
        (&["mirror.example:5000/flux/helm-controller:v1.10.0@sha256:ab"], From1_7),
        (&["fluxcd/helm-controller:v1.6.5"], Before1_7),
        (&["fluxcd/helm-controller:v1.7.3", "fluxcd/helm-controller:v1.5.5"], Unknown),
        (&["fluxcd/helm-controller:v1.7.3", "fluxcd/helm-controller@sha256:ab"], Unknown),
        (&["fluxcd/helm-controller:v1.7.3 rolling out"], Unknown),
        (&["vendor.example/flux-helm-controller:latest"], Unknown),
        (&[], Unknown),
    ] {
        assert_eq!(HelmController::of(&Vec::from_iter(images.iter().map(deployment))), expected, "{images:?}");
    }
}
