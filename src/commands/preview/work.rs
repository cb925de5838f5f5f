//! Renders Kustomizations and charts in turn, until the comparison lacks nothing.

use std::collections::HashSet;

use helmfence_core::preview::charts::{Chart, Charts, Install};
use helmfence_core::preview::tree::Rendering;
use helmfence_core::preview::{Comparison, Options, PreviewReport, compare, nested};

use super::helm::Helm;
use super::render::Renderer;
use crate::prelude::*;

/// A few for each level of charts.
const MOST_ROUNDS: usize = 200;

pub struct Work<'a> {
    renderer: Renderer<'a>,
    /// `None` under `--no-charts`.
    helm: Option<Helm<'a>>,
    policy: &'a Policy,
    rendering: Rendering,
    charts: Charts,
    /// Every release's chart is fetched, to see whether it installs others.
    searches_all_charts: bool,
    /// The releases for which that has failed.
    unsearched: Vec<ObjectId>,
}

impl<'a> Work<'a> {
    pub async fn start(
        mut renderer: Renderer<'a>,
        helm: Option<Helm<'a>>,
        policy: &'a Policy,
        builds_all: bool,
    ) -> Result<Self> {
        if builds_all {
            renderer.reach_everything();
        }
        let rendering = renderer.render().await?;
        let (charts, unsearched) = Default::default();
        Ok(Self {
            renderer,
            helm,
            policy,
            rendering,
            charts,
            searches_all_charts: builds_all,
            unsearched,
        })
    }

    pub async fn report(&mut self, options: &Options<'_>) -> Result<PreviewReport> {
        for _ in 0..MOST_ROUNDS {
            if self.follow_charts().await? {
                continue;
            }
            let Comparison { mut report, missing } =
                compare(&self.rendering, &self.charts, self.policy, options);
            if self.render(missing).await? {
                continue;
            }
            // Any Kustomization may have what protects the object, or what goes with it.
            let destroys = report.findings.iter().any(|it| it.effect.destroys());
            if (destroys || report.deletes_kustomization) && self.build_everything().await? {
                continue;
            }
            report.notes.extend(self.notes());
            return Ok(report);
        }
        Err(bad_input("the charts keep changing each other's sources or values in a cycle"))
    }

    /// Takes one step towards the releases and Kustomizations that charts install, if any is left.
    async fn follow_charts(&mut self) -> Result<bool> {
        if self.helm.is_none() {
            return Ok(false);
        }
        let found = nested::find(&self.rendering, &self.charts);
        if self.render(found.missing).await? {
            return Ok(true);
        }
        if self.renderer.set_nested(found.old, found.new) {
            self.rendering = self.renderer.render().await?;
            return Ok(true);
        }
        let (unsearched, folders) = (found.unsearched, &self.renderer.charts);
        let parents =
            Vec::from_iter(unsearched.keys().filter(|it| Helm::mentions_flux(it, folders)));
        if !parents.is_empty() {
            self.charts.searched.extend(parents.into_iter().map(|chart| (chart.clone(), true)));
            return Ok(true);
        }
        self.searches_all_charts = self.searches_all_charts
            || nested::has_change_without_reader(&self.rendering)
            || self.renderer.has_changed_file_without_reader()?;
        if !self.searches_all_charts {
            return Ok(false);
        }
        if self.build_everything().await? {
            return Ok(true);
        }
        let Some(helm) = self.helm.as_mut().filter(|_| !unsearched.is_empty()) else {
            return Ok(false);
        };
        let charts = unsearched.keys().cloned().collect();
        for (chart, is_parent) in helm.fetch_and_search(charts, &self.renderer.charts).await? {
            if is_parent.is_none() && !matches!(chart, Chart::OutOfReach { .. }) {
                self.unsearched.extend(unsearched.get(&chart).cloned());
            }
            self.charts.searched.insert(chart, is_parent == Some(true));
        }
        Ok(true)
    }

    /// Says whether it has rendered any.
    async fn render(&mut self, missing: HashSet<Install>) -> Result<bool> {
        let Some(helm) = self.helm.as_mut().filter(|_| !missing.is_empty()) else {
            return Ok(false);
        };
        self.charts.rendered.extend(helm.render(missing, &self.renderer).await?);
        Ok(true)
    }

    /// Says whether that is news.
    async fn build_everything(&mut self) -> Result<bool> {
        let is_news = self.renderer.reach_everything();
        if is_news {
            self.rendering = self.renderer.render().await?;
        }
        Ok(is_news)
    }

    fn notes(&self) -> Vec<String> {
        let mut notes = self.renderer.notes.clone();
        if !self.unsearched.is_empty() {
            notes.push(format!(
                "The charts of {} could not be fetched, so any releases that they install are not followed.",
                some_of_any_kind(self.unsearched.iter().sorted().dedup())
            ));
        }
        notes
    }
}
