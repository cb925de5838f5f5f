//! A client of a PostgreSQL in `apps`, which reads over the network with the password that it first had.

use anyhow::{Result, ensure};
use helmfence_harness::eventually;

use crate::cluster::Cluster;

pub struct Client<'a> {
    cluster: &'a Cluster,
    password: String,
    database: &'static str,
}

impl<'a> Client<'a> {
    pub async fn with_password_in(
        cluster: &'a Cluster,
        secret: &str,
        database: &'static str,
    ) -> Self {
        let line = format!(
            "kubectl -n apps get secret {secret} -o jsonpath={{.data.password}} | base64 -d"
        );
        let password = cluster.admin.shell(&line).await.ok().stdout;
        assert!(!password.is_empty());
        Self { cluster, password, database }
    }

    /// `server` is `pod/NAME` or `service/NAME`.
    async fn query(&self, server: &str, statement: &str) -> Result<String> {
        let admin = &self.cluster.admin;
        let address = "jsonpath={.status.podIP}{.spec.clusterIP}";
        let host = admin.kubectl(&["-n", "apps", "get", server, "-o", address]).await;
        ensure!(host.code == 0 && !host.stdout.is_empty(), "{host}");
        let Self { password, database, .. } = self;
        let connection = format!(
            "host={} user=app password={password} dbname={database} connect_timeout=3",
            host.stdout
        );
        let run = admin
            .run("psql", &[&connection, "--no-align", "--tuples-only", "--command", statement])
            .await;
        ensure!(run.code == 0, "{run}");
        Ok(run.stdout.trim().to_owned())
    }

    /// Makes the table have this many rows.
    pub async fn write_rows(&self, server: &str, count: u32) {
        let statement = format!(
            "create table if not exists rows (n int primary key); \
             insert into rows select generate_series(1, {count}) on conflict do nothing"
        );
        eventually(&format!("{server} takes a write"), || self.query(server, &statement)).await;
    }

    pub async fn assert_rows(&self, server: &str, count: u32) {
        let read = || self.query(server, "select count(*) from rows");
        assert_eq!(eventually(&format!("{server} has its table"), read).await, count.to_string());
    }

    /// Waits until a new server runs there, with another password.
    pub async fn wait_until_locked_out(&self, server: &str) {
        eventually(&format!("{server} refuses the old password"), || async {
            let answer = self.query(server, "select 1").await;
            let is_refused = answer
                .as_ref()
                .is_err_and(|it| it.to_string().contains("password authentication failed"));
            if is_refused { Ok(()) } else { Err(format!("{answer:?}")) }
        })
        .await;
    }
}
