//! A shard as its ConfigMap has it. Later releases must read this format.

use std::io::{BufRead, BufReader, Read, Write};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::ConfigMap;
use serde::{Deserialize, Serialize};

use super::{Item, Shard};
use crate::prelude::*;

const HEADER_KEY: &str = "journal.json";
/// Compressed, because every write sends all of it to etcd and to whoever watches ConfigMaps.
const ENTRIES_KEY: &str = "entries.jsonl.gz";
const VERSION: u32 = 1;
/// A ConfigMap holds 1 MiB.
const MOST_BYTES: usize = 1000 << 10;
const MOST_BYTES_UNPACKED: u64 = 32 << 20;
const BATCHES_REMEMBERED: usize = 16;

#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    #[error("it has format {0}, which takes a later helmfence")]
    Later(u32),
    #[error("it is damaged: {0}")]
    Damaged(#[from] std::io::Error),
    #[error("it is damaged: {0}")]
    Malformed(#[from] serde_json::Error),
}

#[derive(Deserialize)]
struct Versioned {
    version: u32,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Header {
    version: u32,
    complete_since: Option<Timestamp>,
    batches: Vec<String>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Stored {
    pub shard: Shard,
    /// The latest batches, so that one whose answer was lost is not counted twice.
    batches: Vec<String>,
}

impl Stored {
    pub fn begin(now: Timestamp) -> Self {
        Self { shard: Shard { complete_since: Some(now), ..Shard::default() }, batches: Vec::new() }
    }

    /// `None` for a ConfigMap as the chart makes it.
    pub fn read(map: &ConfigMap) -> Result<Option<Self>, Unreadable> {
        let Some(header) = map.data.as_ref().and_then(|data| data.get(HEADER_KEY)) else {
            return Ok(None);
        };
        let Versioned { version } = serde_json::from_str(header)?;
        if version > VERSION {
            return Err(Unreadable::Later(version));
        }
        let Header { complete_since, batches, .. } = serde_json::from_str(header)?;
        let packed = map.binary_data.as_ref().and_then(|data| data.get(ENTRIES_KEY));
        let unpacked = GzDecoder::new(packed.map_or(&[][..], |it| &it.0)).take(MOST_BYTES_UNPACKED);
        let mut shard = Shard { complete_since, ..Shard::default() };
        for line in BufReader::new(unpacked).lines() {
            shard.add(Item::new(serde_json::from_str(&line?)?));
        }
        Ok(Some(Self { shard, batches }))
    }

    /// Whether the batch was new.
    pub fn add(&mut self, id: &str, batch: &Shard) -> bool {
        if self.batches.iter().any(|it| it == id) {
            return false;
        }
        self.shard.merge(batch);
        self.batches.truncate(BATCHES_REMEMBERED - 1);
        self.batches.insert(0, id.to_owned());
        true
    }

    pub fn write(mut self, map: &mut ConfigMap) -> std::io::Result<()> {
        let mut packed = self.pack()?;
        while packed.len() > MOST_BYTES {
            self.shard.trim(self.shard.entries.len() * 9 / 10);
            packed = self.pack()?;
        }
        let Self { shard: Shard { complete_since, .. }, batches } = self;
        let header = serde_json::to_string(&Header { version: VERSION, complete_since, batches })?;
        map.data = Some([(HEADER_KEY.to_owned(), header)].into());
        map.binary_data = Some([(ENTRIES_KEY.to_owned(), ByteString(packed))].into());
        Ok(())
    }

    fn pack(&self) -> std::io::Result<Vec<u8>> {
        let mut packed = GzEncoder::new(Vec::new(), Compression::fast());
        self.shard.entries().iter().try_for_each(|entry| packed.write_all(&entry.to_line()))?;
        packed.finish()
    }
}
