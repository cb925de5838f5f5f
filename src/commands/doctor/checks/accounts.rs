//! Whether the policy names the accounts that really do the work.

use helmfence_core::policy::ServiceAccount;

use super::{Evidence, Fenced, Outcome};
use crate::prelude::*;

pub(super) fn helm_controllers(evidence: &Evidence) -> Outcome {
    Outcome::of(&evidence.accounts, |accounts| {
        let those = |exists| {
            names(accounts.iter().filter(move |(_, it)| *it == exists).map(|(account, _)| account))
        };
        let (present, missing) = (those(true), those(false));
        let is_listed =
            |account: &ServiceAccount| accounts.iter().any(|(listed, _)| listed == account);
        let unlisted = names(evidence.running_as.iter().filter(|account| !is_listed(account)));
        let fix = if unlisted.is_empty() {
            "set the chart value profile, or list helm-controller's accounts in policy.helmControllers"
                .to_owned()
        } else {
            let accounts = names(&evidence.running_as);
            let flag =
                shell_word(&format!("policy.helmControllers={{{}}}", accounts.replace(", ", ",")));
            format!(
                "set the chart value policy.helmControllers to [{accounts}], as with --set {flag}"
            )
        };
        if present.is_empty() {
            let fault = "does not exist or has lost its rights, so helmfence stands down";
            Outcome::fail(format!("{missing} {fault}"), fix)
        } else if !unlisted.is_empty() {
            let detail =
                format!("helm-controller runs as {unlisted}, which the policy does not name");
            Outcome::fail(detail, fix)
        } else if !missing.is_empty() {
            Outcome::note(format!("{present} exists, but {missing} does not"), fix)
        } else {
            Outcome::ok(format!("{present} exists"))
        }
    })
}

/// A missing owner is no fault by itself: the profiles name one that most clusters lack.
pub(super) fn fences(ownerless: &[Fenced]) -> Outcome {
    let Some(Fenced { fence, release }) = ownerless.first() else {
        return Outcome::ok("no release has a managed fence whose owner is missing");
    };
    let count = ownerless.iter().filter(|fenced| fenced.fence == *fence).count();
    let place = format!("it is on {count} of the releases, such as {release}");
    let command = format!("helmfence release --fence {}", shell_word(fence));
    let fix = format!("correct its owners in policy.fences; if its controller is gone: {command}");
    Outcome::fail(format!("no owner of {fence} exists, and {place}"), fix)
}

fn names<'a>(accounts: impl IntoIterator<Item = &'a ServiceAccount>) -> String {
    accounts.into_iter().map(ToString::to_string).sorted().dedup().join(", ")
}
