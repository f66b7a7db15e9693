//! A stretch of network between a worker and the server, which can go dead without a word.

use std::{
    io::{Read, Write},
    net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
};

use crate::rig::until;

pub(crate) struct Relay {
    pub(crate) address: SocketAddr,
    dead: Arc<AtomicBool>,
}

impl Relay {
    pub(crate) fn to(server: SocketAddr) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let relay = Self { address: listener.local_addr().unwrap(), dead: Arc::default() };
        let dead = relay.dead.clone();
        thread::spawn(move || {
            for near in listener.incoming().flatten() {
                let far = TcpStream::connect(server).unwrap();
                carry(near.try_clone().unwrap(), far.try_clone().unwrap(), dead.clone());
                carry(far, near, dead.clone());
            }
        });
        relay
    }

    pub(crate) fn set_dead(&self, dead: bool) {
        self.dead.store(dead, Ordering::Relaxed);
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.set_dead(false);
    }
}

fn carry(mut from: TcpStream, mut to: TcpStream, dead: Arc<AtomicBool>) {
    thread::spawn(move || {
        let mut buffer = [0; 8192];
        while let Ok(count @ 1..) = from.read(&mut buffer) {
            until("the network is back", || !dead.load(Ordering::Relaxed));
            if to.write_all(&buffer[..count]).is_err() {
                break;
            }
        }
        let _ = to.shutdown(std::net::Shutdown::Write);
    });
}
