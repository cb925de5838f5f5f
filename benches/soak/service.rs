//! Stands in for the Service: passes each connection to the first replica that accepts it.

use std::net::SocketAddr;

use helmfence_harness::ControlPlane;
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

pub struct Service(watch::Sender<bool>);

impl Service {
    /// Points the webhook entries at itself. Each connection prefers the other replica.
    pub async fn start(plane: &ControlPlane, mut replicas: [SocketAddr; 2]) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let (reachable, is_reachable) = watch::channel(true);
        tokio::spawn(async move {
            while let Ok((mut client, _)) = listener.accept().await {
                replicas.reverse();
                let mut is_reachable = is_reachable.clone();
                let forward = async move {
                    let mut replica = TcpStream::connect(&replicas[..]).await?;
                    client.set_nodelay(true).and(replica.set_nodelay(true))?;
                    tokio::io::copy_bidirectional(&mut client, &mut replica).await
                };
                tokio::spawn(async move {
                    tokio::select! {
                        biased;
                        _ = is_reachable.wait_for(|is_reachable| !is_reachable) => {}
                        _ = forward => {}
                    }
                });
            }
        });
        for (kind, paths) in
            [("validating", &["validate/strict", "validate"][..]), ("mutating", &["mutate"])]
        {
            let point = |(index, path)| json!({"op": "replace", "path": format!("/webhooks/{index}/clientConfig/url"), "value": format!("https://{address}/{path}")});
            let patch = Value::from_iter(paths.iter().enumerate().map(point)).to_string();
            plane
                .admin()
                .kubectl(&[
                    "patch",
                    &format!("{kind}webhookconfiguration"),
                    "helmfence",
                    "--type=json",
                    "-p",
                    &patch,
                ])
                .await
                .ok();
        }
        Self(reachable)
    }

    pub fn set_reachable(&self, is_reachable: bool) {
        self.0.send_replace(is_reachable);
    }
}
