//! A stand-in for the Service: a loopback port that passes each connection to a ready replica.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use helmfence_harness::Port;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::server::local::Ports;

/// As with real endpoints, news of a replica comes late.
const PROBE_PERIOD: Duration = Duration::from_millis(200);

pub struct Service {
    pub port: Port,
    endpoints: watch::Receiver<Vec<SocketAddr>>,
    _tasks: JoinSet<()>,
}

impl Service {
    pub async fn start(replicas: Arc<[Ports]>) -> Self {
        let (port, mut tasks) = (Port::reserve(), JoinSet::new());
        let (publish, endpoints) = watch::channel(Vec::new());
        tasks.spawn(async move {
            loop {
                let mut ready = Vec::new();
                for replica in replicas.iter() {
                    if replica.readiness().await.starts_with("200") {
                        ready.push(replica.admission.address());
                    }
                }
                tokio::time::sleep(PROBE_PERIOD).await;
                publish.send_replace(ready);
            }
        });
        tasks.spawn(forward(TcpListener::bind(port.address()).await.unwrap(), endpoints.clone()));
        Self { port, endpoints, _tasks: tasks }
    }

    pub fn endpoints(&self) -> usize {
        self.endpoints.borrow().len()
    }
}

async fn forward(listener: TcpListener, endpoints: watch::Receiver<Vec<SocketAddr>>) {
    for turn in 0.. {
        let (mut client, _) = listener.accept().await.unwrap();
        let Some(&endpoint) = endpoints.borrow().iter().cycle().nth(turn % 6) else { continue };
        tokio::spawn(async move {
            let mut replica = TcpStream::connect(endpoint).await?;
            client.set_nodelay(true)?;
            replica.set_nodelay(true)?;
            tokio::io::copy_bidirectional(&mut client, &mut replica).await
        });
    }
}
