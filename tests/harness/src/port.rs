//! Loopback ports that parallel test processes do not take from each other.

use std::hash::{BuildHasher, RandomState};
use std::net::{Ipv4Addr, SocketAddr, UdpSocket};

use tokio::net::TcpSocket;

/// A TCP port on 127.0.0.1, reserved until this is dropped, even while no server listens on it.
#[derive(Debug)]
pub struct Port {
    address: SocketAddr,
    /// The UDP port of the same number is the lock: the kernel frees it however the process ends.
    _lock: UdpSocket,
}

impl Port {
    /// Reserves a free port below the ephemeral range, where no outgoing connection can take it.
    pub fn reserve() -> Self {
        let random = RandomState::new();
        (0..1000)
            .find_map(|attempt| {
                let number = 12_000 + (random.hash_one(attempt) % 18_000) as u16;
                let address = SocketAddr::from((Ipv4Addr::LOCALHOST, number));
                let _lock = UdpSocket::bind(address).ok()?;
                // It must not listen: a child that another thread forks keeps it open until its exec.
                let probe = TcpSocket::new_v4().ok()?;
                probe.set_reuseaddr(true).ok()?;
                probe.bind(address).ok()?;
                Some(Self { address, _lock })
            })
            .expect("no free port on 127.0.0.1")
    }

    /// `127.0.0.1:PORT`.
    pub fn address(&self) -> SocketAddr {
        self.address
    }
}
