//! A certificate that somebody else keeps in two files.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::{Fault, Pair, Serving};
use crate::prelude::*;

/// Polling works alike for a rename, a rewrite and the kubelet's swap of a link.
const POLL: Duration = Duration::from_secs(1);
const LARGEST_FILE: usize = 1 << 20;

#[derive(Clone, Debug)]
pub struct Files {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

type Contents = Result<[Vec<u8>; 2], String>;

impl Files {
    pub fn load(&self) -> Result<Arc<Pair>, String> {
        self.parse(self.read())
    }

    /// Serves each new pair that the files hold. Never returns.
    pub async fn follow(self, serving: Serving) {
        let (mut seen, mut tried) = (None, None);
        loop {
            tokio::time::sleep(POLL).await;
            let files = self.clone();
            let Ok(contents) = tokio::task::spawn_blocking(move || files.read()).await else {
                continue;
            };
            // A chain that is cut off between two certificates would parse, so wait for quiet.
            let is_quiet = seen.replace(contents.clone()).as_ref() == Some(&contents);
            if !is_quiet || seen == tried {
                continue;
            }
            tried.clone_from(&seen);
            match self.parse(contents) {
                Ok(pair) => serving.switch_to(pair),
                Err(error) => tracing::warn!(%error, "keeping the certificate in use"),
            }
        }
    }

    fn read(&self) -> Contents {
        Ok([read(&self.certificate)?, read(&self.key)?])
    }

    fn parse(&self, contents: Contents) -> Result<Arc<Pair>, String> {
        let [chain, key] = contents?;
        let pair = Pair::from_pem(&chain, &key).map_err(|fault| match fault {
            Fault::Certificate(cause) => blame(&self.certificate, cause),
            Fault::Key(cause) => blame(&self.key, cause),
            Fault::Mismatch => blame(
                &self.key,
                format!("not the key of the first certificate in {}", self.certificate.display()),
            ),
        })?;
        if pair.leaf.has_expired(Timestamp::now()) {
            let cause = format!("the first certificate expired at {}", pair.leaf.not_after);
            return Err(blame(&self.certificate, cause));
        }
        Ok(Arc::new(pair))
    }
}

fn read(path: &Path) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    let file = File::open(path).map_err(|error| blame(path, error))?;
    file.take(LARGEST_FILE as u64 + 1).read_to_end(&mut bytes).map_err(|it| blame(path, it))?;
    if bytes.len() > LARGEST_FILE {
        return Err(blame(path, format!("larger than the limit of {} MiB", LARGEST_FILE >> 20)));
    }
    Ok(bytes)
}

fn blame(file: &Path, cause: impl std::fmt::Display) -> String {
    format!("{}: {cause}", file.display())
}
