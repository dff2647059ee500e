//! A second API server on the same etcd, which can be made to see changes to CRDs late.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;

use super::ControlPlane;
use super::network::{Socket, listen, round_robin};
use super::process::{Server, free_port};

const CRD_KEYS: &[u8] = b"/registry/apiextensions.k8s.io/customresourcedefinitions";
const FRAME_HEADER_BYTES: usize = 9;
const DATA_FRAME: u8 = 0;

/// It stops on drop.
pub struct SecondServer {
    _process: Server,
    pub port: u16,
    /// The administrator's kubeconfig for a round-robin load balancer in front of both servers.
    pub balanced_kubeconfig: PathBuf,
    held: Arc<Mutex<HeldFrames>>,
}

/// Frames from etcd that wait, each with the connection that it is for. None while nothing is held back.
type HeldFrames = Option<Vec<(TcpStream, Vec<u8>)>>;

impl ControlPlane {
    pub fn add_server(&self) -> SecondServer {
        let held = Arc::new(Mutex::new(None));
        let etcd_port: u16 = self.etcd_url.rsplit(':').next().and_then(|port| port.parse().ok()).expect("etcd's port");
        let shared = held.clone();
        let relay_port = listen(move |client| relay(client, TcpStream::connect(("127.0.0.1", etcd_port))?, &shared));
        let port = free_port();
        let process = self.spawn_apiserver(port, &format!("http://127.0.0.1:{relay_port}"));
        let process = process.unwrap_or_else(|log| panic!("the second API server did not start:\n{log}"));
        let balancer = round_robin(vec![self.port(), port]);
        let balanced_kubeconfig = self.kubeconfig_at(&format!("https://127.0.0.1:{balancer}"), self.token());
        SecondServer { _process: process, port, balanced_kubeconfig, held }
    }
}

impl SecondServer {
    /// From now on this server serves custom resources by the CRDs as they are now. Its reads and writes go on.
    pub fn hold_crd_changes(&self) {
        *self.held.lock().unwrap() = Some(Vec::new());
    }

    pub fn release_crd_changes(&self) {
        let mut held = self.held.lock().unwrap();
        for (mut connection, frame) in held.take().unwrap_or_default() {
            connection.write_all(&frame).ok();
        }
    }
}

/// Passes one gRPC connection through. The API server opens one for each resource.
fn relay(mut apiserver: TcpStream, mut etcd: TcpStream, held: &Mutex<HeldFrames>) -> io::Result<()> {
    let is_for_crds = Arc::new(AtomicBool::new(false));
    let (mut requests, mut to_etcd, seen) = (apiserver.duplicate()?, etcd.duplicate()?, is_for_crds.clone());
    thread::spawn(move || {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(length @ 1..) = requests.read(&mut buffer) {
            seen.fetch_or(memchr::memmem::find(&buffer[..length], CRD_KEYS).is_some(), Ordering::SeqCst);
            if to_etcd.write_all(&buffer[..length]).is_err() {
                break;
            }
        }
        to_etcd.close();
    });

    let mut data_frames = BTreeMap::<Vec<u8>, usize>::new();
    loop {
        let mut frame = vec![0; FRAME_HEADER_BYTES];
        etcd.read_exact(&mut frame)?;
        let length = u32::from_be_bytes([0, frame[0], frame[1], frame[2]]) as usize;
        frame.resize(FRAME_HEADER_BYTES + length, 0);
        etcd.read_exact(&mut frame[FRAME_HEADER_BYTES..])?;
        // With small CRDs, the watch is the only HTTP/2 stream that carries more than two DATA frames.
        let mut is_watch_event = false;
        if frame[3] == DATA_FRAME && is_for_crds.load(Ordering::SeqCst) {
            let count = data_frames.entry(frame[5..FRAME_HEADER_BYTES].to_vec()).or_default();
            *count += 1;
            is_watch_event = *count > 2;
        }
        match held.lock().unwrap().as_mut() {
            Some(frames) if is_watch_event => frames.push((apiserver.duplicate()?, frame)),
            _ => apiserver.write_all(&frame)?,
        }
    }
}
