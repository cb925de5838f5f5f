//! Reads records from files, and from the server pods' logs.

use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use flate2::bufread::MultiGzDecoder;
use helmfence_core::audit::reader::Reader;

use super::Args;
use super::report::RecordPrinter;
use crate::cli::input;
use crate::prelude::*;

const PART_SIZE: usize = 64 << 10;

pub fn read_file(path: &Path, reader: &mut Reader, report: &mut RecordPrinter) -> Result<()> {
    let bad_file = |error| input::bad_file(path, error);
    let mut file = BufReader::with_capacity(PART_SIZE, input::open(path)?);
    let mut file: Box<dyn Read> = match file.fill_buf().map_err(bad_file)? {
        [0x1f, 0x8b, ..] => Box::new(MultiGzDecoder::new(file)),
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => {
            return Err(input::bad_file(path, "this is UTF-16; save it as UTF-8"));
        }
        _ => Box::new(file),
    };
    let mut part = vec![0; PART_SIZE];
    loop {
        match file.read(&mut part).map_err(bad_file)? {
            0 => return Ok(report.take(reader.end_line())?),
            size => report.take(reader.feed(&part[..size]))?,
        }
    }
}

/// Whether every log could be read. One that cannot does not hide the others.
pub async fn read_pods(
    cluster: &Cluster,
    args: &Args,
    reader: &mut Reader,
    report: &mut RecordPrinter,
) -> Result<bool> {
    let namespace = &args.helmfence_namespace;
    let runs = cluster.server_runs(namespace).await?;
    ensure!(
        !runs.is_empty(),
        "no helmfence server pod has run in namespace {namespace}; pass --helmfence-namespace, or \
         a file of records"
    );
    let (mut is_whole, mut part) = (true, vec![0; PART_SIZE]);
    for run in &runs {
        let mut log = cluster.server_log(run, args.since).await;
        while let Ok(open) = &mut log {
            match open.read(&mut part).await {
                Ok(0) => break,
                Ok(size) => report.take(reader.feed(&part[..size]))?,
                Err(error) => log = Err(error),
            }
        }
        report.take(reader.end_line())?;
        if let Err(error) = log {
            output::note(format!("Cannot read the log of {run}: {error}"));
            is_whole = false;
        }
    }
    Ok(is_whole)
}
