//! A queue before stdout or stderr, so that a stalled reader cannot stall admission.

use std::fmt;
use std::io::{self, Write};

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::registry::Registry;
use tokio::sync::oneshot;
use tracing_appender::non_blocking::{ErrorCounter, NonBlocking, NonBlockingBuilder, WorkerGuard};

const MOST_QUEUED: usize = 2048;

/// A line that finds the queue full, or cannot be written, is counted in the metric of this name.
pub fn queue(
    out: impl Write + Send + 'static,
    metric: &'static str,
    registry: &mut Registry,
) -> (NonBlocking, Worker) {
    let ((ends, has_ended), failed) = (oneshot::channel(), Counter::default());
    let builder = NonBlockingBuilder::default().buffered_lines_limit(MOST_QUEUED);
    let (queue, guard) = builder.finish(Output { out, failed: failed.clone(), _ends: ends });
    registry.register_collector(Box::new(Dropped(metric, queue.error_counter(), failed)));
    (queue, Worker(guard, has_ended))
}

pub struct Worker(WorkerGuard, oneshot::Receiver<()>);

impl Worker {
    /// Waits until every line is written, which may be never.
    pub async fn finish(self) {
        // The guard gives up after a second, and may block on a stalled stdout to say so.
        let Self(guard, has_ended) = self;
        std::thread::spawn(|| drop(guard));
        _ = has_ended.await;
    }
}

/// It is dropped when the worker has ended.
struct Output<W> {
    out: W,
    failed: Counter,
    _ends: oneshot::Sender<()>,
}

impl<W: Write> Write for Output<W> {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.out.write(line).inspect_err(|_| _ = self.failed.inc())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

#[derive(Debug)]
struct Dropped(&'static str, ErrorCounter, Counter);

impl Collector for Dropped {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let counter = ConstCounter::new(self.1.dropped_lines() as u64 + self.2.get());
        counter.encode(encoder.encode_descriptor(
            self.0,
            "Lines not written.",
            None,
            counter.metric_type(),
        )?)
    }
}
