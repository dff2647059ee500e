//! TCP plumbing on loopback: an HTTP CONNECT proxy, and a load balancer.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;

pub(super) trait Socket: Read + Write + Send + Sized + 'static {
    fn duplicate(&self) -> io::Result<Self>;
    fn close(&self);
}

impl Socket for TcpStream {
    fn duplicate(&self) -> io::Result<Self> {
        self.set_nodelay(true)?;
        self.try_clone()
    }

    fn close(&self) {
        self.shutdown(Shutdown::Both).ok();
    }
}

impl Socket for UnixStream {
    fn duplicate(&self) -> io::Result<Self> {
        self.try_clone()
    }

    fn close(&self) {
        self.shutdown(Shutdown::Both).ok();
    }
}

/// Listens on a free port until the tests end, with a thread for each connection.
pub(super) fn listen(serve: impl Fn(TcpStream) -> io::Result<()> + Send + Sync + 'static) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").expect("bind to loopback");
    let port = listener.local_addr().expect("a local address").port();
    let serve = Arc::new(serve);
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let serve = serve.clone();
            thread::spawn(move || serve(client));
        }
    });
    port
}

/// Copies both ways between a client and a local port, until either side closes.
fn join(client: impl Socket, server: TcpStream) -> io::Result<()> {
    fn copy(mut from: impl Socket, mut to: impl Socket) {
        io::copy(&mut from, &mut to).ok();
        to.close();
    }
    let (from_client, to_server) = (client.duplicate()?, server.duplicate()?);
    thread::spawn(move || copy(from_client, to_server));
    copy(server, client);
    Ok(())
}

/// Sends each new connection to the next of some local ports.
pub fn round_robin(ports: Vec<u16>) -> u16 {
    let dealt = AtomicUsize::new(0);
    listen(move |client| {
        let port = ports[dealt.fetch_add(1, Ordering::SeqCst) % ports.len()];
        join(client, TcpStream::connect(("127.0.0.1", port))?)
    })
}

/// An HTTP CONNECT proxy that leads to loopback only: `localhost` as it is, and any other address by its route.
#[derive(Clone, Default)]
pub struct Tunnel {
    routes: Arc<Mutex<BTreeMap<String, u16>>>,
}

impl Tunnel {
    /// Leads `host:port` to a local port.
    pub fn route(&self, address: &str, local_port: u16) {
        self.routes.lock().unwrap().insert(address.to_owned(), local_port);
    }

    pub fn listen(&self) -> u16 {
        let tunnel = self.clone();
        listen(move |client| tunnel.serve(client))
    }

    pub(super) fn listen_at(&self, socket: &Path) {
        let (listener, tunnel) = (UnixListener::bind(socket).expect("bind a Unix socket"), self.clone());
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let tunnel = tunnel.clone();
                thread::spawn(move || tunnel.serve(client));
            }
        });
    }

    fn serve(&self, mut client: impl Socket) -> io::Result<()> {
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            let mut byte = [0];
            client.read_exact(&mut byte)?;
            head.extend(byte);
        }
        let head = String::from_utf8_lossy(&head);
        let address = head.split(' ').nth(1).unwrap_or_default();
        let port = match address.split_once(':') {
            Some(("localhost" | "127.0.0.1", port)) => port.parse().ok(),
            _ => self.routes.lock().unwrap().get(address).copied(),
        };
        let Some(server) = port.and_then(|port| TcpStream::connect(("127.0.0.1", port)).ok()) else {
            return client.write_all(b"HTTP/1.1 502 Bad Gateway\r\nContent-Length: 0\r\n\r\n");
        };
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
        join(client, server)
    }
}
