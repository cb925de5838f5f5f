//! Runs the builds that the walks ask for, and remembers them.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::PathBuf;
use std::rc::Rc;

use futures::future::try_join_all;
use helmfence_core::preview::tree::{Build, Failure};
use helmfence_core::preview::variables::StandIns;
use serde_json::json;
use tempfile::TempDir;

use super::inputs::Inputs;
use super::reach::Reach;
use super::request::{Plan, Request};
use crate::commands::preview::files::{at, private_folder};
use crate::commands::preview::flux::{Flux, Job};
use crate::prelude::*;

/// The flux CLI takes some 100 MiB.
const MOST_RUNS_AT_ONCE: usize = 8;

#[derive(Default)]
pub struct Builder {
    pub reach: Reach,
    builds: HashMap<Request, Build>,
    missing: HashMap<Request, Plan>,
    stand_ins: StandIns,
}

impl Builder {
    /// Empty where it is out of reach, or has yet to be built.
    pub fn get(&mut self, plan: &Plan) -> Build {
        plan.inputs.as_ref().map_err(Failure::clone)?;
        if let Some(build) = self.builds.get(&plan.request) {
            return build.clone();
        }
        if self.reach.includes(plan) {
            self.missing.insert(plan.request.clone(), plan.clone());
        }
        Ok(Rc::default())
    }

    pub fn lacks_any(&self) -> bool {
        !self.missing.is_empty()
    }

    pub async fn build_missing(&mut self, policy: &Policy) -> Result<()> {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let count = self.missing.len().min(cores).min(MOST_RUNS_AT_ONCE);
        let mut runs = (0..count).map(|_| Run::new()).collect::<Result<Vec<_>>>()?;
        for (turn, (request, plan)) in std::mem::take(&mut self.missing).into_iter().enumerate() {
            let Ok(inputs) = &plan.inputs else { continue };
            if let Err(failure) = inputs.check_limits()? {
                self.builds.insert(request, Err(failure));
                continue;
            }
            let mut spec = request.spec.clone();
            let substitute = request.variables.inline(&plan.used_variables(), &mut self.stand_ins);
            if !substitute.is_empty() {
                spec["postBuild"] = json!({"substitute": substitute});
            }
            let run = &mut runs[turn % count];
            let (root, path) = (run.copy(inputs)?, request.path.clone());
            let (needs_own_run, is_strict) = (inputs.needs_own_run(), request.is_strict);
            run.jobs.push(Job { root, path, spec, needs_own_run, is_strict });
            run.requests.push((request, inputs.clone()));
        }
        let (builds, stand_ins) = (RefCell::new(&mut self.builds), &self.stand_ins);
        let build = async |run: &Run| {
            let keep = |place: usize, output| {
                let (request, inputs) = &run.requests[place];
                builds.borrow_mut().insert(request.clone(), request.read(output, inputs, policy));
            };
            Flux { scratch: run.scratch.path(), stand_ins }.build(&run.jobs, keep).await
        };
        try_join_all(runs.iter().map(build)).await.map(drop)
    }
}

/// Builds that go one after another. The flux CLI rewrites `kustomization.yaml`, so it gets copies.
struct Run {
    scratch: TempDir,
    jobs: Vec<Job>,
    requests: Vec<(Request, Rc<Inputs>)>,
    written: HashSet<PathBuf>,
}

impl Run {
    fn new() -> Result<Self> {
        let (jobs, requests, written) = Default::default();
        Ok(Self { scratch: private_folder()?, jobs, requests, written })
    }

    /// Gives the top of the copy.
    fn copy(&mut self, inputs: &Inputs) -> Result<PathBuf> {
        let root =
            self.scratch.path().join(format!("source-{}", Rc::as_ptr(&inputs.artifact).addr()));
        let parents = inputs.files.keys().filter_map(|it| it.parent()).dedup();
        for folder in
            inputs.folders.iter().map(PathBuf::as_path).chain(parents).map(|it| root.join(it))
        {
            fs::create_dir_all(&folder).map_err(at(&folder))?;
        }
        for (name, file) in &inputs.files {
            if self.written.insert(root.join(name)) {
                fs::write(root.join(name), file.contents()?).map_err(at(name))?;
            }
        }
        Ok(root)
    }
}
