//! A forward proxy for `HTTPS_PROXY`.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use tokio::io::{AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;

use super::wire;

/// Tunnels every `CONNECT` to one server, whatever host the client names.
pub struct ForwardProxy {
    address: SocketAddr,
    targets: Arc<Mutex<Vec<String>>>,
    server: JoinHandle<()>,
}

impl ForwardProxy {
    pub async fn start(upstream: SocketAddr) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let targets = Arc::<Mutex<Vec<String>>>::default();
        let log = targets.clone();
        let server = tokio::spawn(wire::accept(listener, move |socket| {
            let log = log.clone();
            async move {
                let mut client = BufReader::new(socket);
                let request = wire::read_request(&mut client).await?;
                log.lock().unwrap().push(request.path);
                let mut server = TcpStream::connect(upstream).await?;
                client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
                tokio::io::copy_bidirectional(&mut client, &mut server).await.map(drop)
            }
        }));
        Self { address, targets, server }
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The `host:port` of every tunnel asked for so far.
    pub fn targets(&self) -> Vec<String> {
        self.targets.lock().unwrap().clone()
    }
}

impl Drop for ForwardProxy {
    fn drop(&mut self) {
        self.server.abort();
    }
}
