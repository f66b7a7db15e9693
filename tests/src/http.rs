//! An HTTP server on loopback that answers from a closure and remembers what it was asked.

use std::{
    collections::BTreeMap,
    io::{self, BufRead, BufReader, Read, Write},
    net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream},
    sync::{Arc, Mutex, Weak},
    thread,
};

use serde_json::Value;

/// A request that the server received.
#[derive(Clone, Debug)]
pub struct Request {
    /// `GET`, `POST` and so on.
    pub method: String,
    /// The path, with its query.
    pub path: String,
    /// The headers, with their names in lower case.
    pub headers: BTreeMap<String, String>,
    /// The body.
    pub body: String,
}

impl Request {
    /// A header's value, which is empty if it was not sent.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }

    /// The body as JSON, which is null if it is not JSON.
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_default()
    }
}

/// The way back to the client. Dropping it unused hangs up.
pub struct Responder(TcpStream);

impl Responder {
    /// Answers with a JSON body.
    pub fn json(self, status: u16, headers: &[(&str, String)], body: &Value) {
        self.send(status, "application/json", headers, &body.to_string());
    }

    /// Answers with any body.
    pub fn send(mut self, status: u16, kind: &str, headers: &[(&str, String)], body: &str) {
        self.head(status, kind, &format!("content-length: {}", body.len()), headers);
        self.write(body);
    }

    /// Begins a stream of server-sent events.
    pub fn events(mut self, headers: &[(&str, String)]) -> EventStream {
        self.head(200, "text/event-stream", "transfer-encoding: chunked", headers);
        EventStream(self)
    }

    fn head(&mut self, status: u16, kind: &str, framing: &str, headers: &[(&str, String)]) {
        let extra: String = headers.iter().map(|(name, v)| format!("{name}: {v}\r\n")).collect();
        self.write(&format!(
            "HTTP/1.1 {status} Mock\r\ncontent-type: {kind}\r\nconnection: close\r\n\
             {framing}\r\n{extra}\r\n"
        ));
    }

    fn write(&mut self, text: &str) {
        // Clients hang up whenever they like.
        let _ = self.0.write_all(text.as_bytes());
    }
}

/// A stream of server-sent events. Dropping it before [`end`](Self::end) cuts it short.
pub struct EventStream(Responder);

impl EventStream {
    /// Sends one event, given as its lines, such as `event: x\ndata: {}`.
    pub fn send(&mut self, lines: &str) {
        self.0.write(&format!("{:x}\r\n{lines}\n\n\r\n", lines.len() + 2));
    }

    /// Ends the stream properly.
    pub fn end(mut self) {
        self.0.write("0\r\n\r\n");
    }
}

type Handler = dyn Fn(&Request, Responder) + Send + Sync;

/// A running server, which stops when it is dropped.
pub struct Server {
    address: SocketAddr,
    log: Option<Arc<Mutex<Vec<Request>>>>,
}

impl Server {
    /// Serves `handler` on a free port, with a thread for each request.
    pub fn start(handler: impl Fn(&Request, Responder) + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let address = listener.local_addr().unwrap();
        let log = Arc::default();
        let (weak_log, handler) = (Arc::downgrade(&log), Arc::new(handler));
        thread::spawn(move || accept(&listener, &weak_log, handler));
        Self { address, log: Some(log) }
    }

    /// `http://127.0.0.1:PORT`.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Every request so far, oldest first.
    pub fn requests(&self) -> Vec<Request> {
        self.log.iter().flat_map(|log| log.lock().unwrap().clone()).collect()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.log = None;
        // Wakes the accepting thread, which then finds the log gone.
        let _ = TcpStream::connect(self.address);
    }
}

fn accept(listener: &TcpListener, log: &Weak<Mutex<Vec<Request>>>, handler: Arc<Handler>) {
    for stream in listener.incoming().flatten().take_while(|_| log.strong_count() > 0) {
        let (log, handler) = (log.clone(), handler.clone());
        thread::spawn(move || {
            let _ = stream.set_nodelay(true);
            if let Ok(request) = read_request(&stream) {
                log.upgrade().inspect(|log| log.lock().unwrap().push(request.clone()));
                handler(&request, Responder(stream));
            }
        });
    }
}

fn read_request(stream: &TcpStream) -> io::Result<Request> {
    let mut reader = BufReader::new(stream);
    let mut head = reader.by_ref().lines().map_while(Result::ok).take_while(|l| !l.is_empty());
    let first = head.next().ok_or(io::ErrorKind::UnexpectedEof)?;
    let mut words = first.split(' ').map(str::to_owned);
    let (method, path) = words.next().zip(words.next()).ok_or(io::ErrorKind::InvalidData)?;
    let header = |line: String| {
        line.split_once(':').map(|(name, value)| (name.to_lowercase(), value.trim().to_owned()))
    };
    let headers: BTreeMap<_, _> = head.filter_map(header).collect();
    let mut body = vec![0; headers.get("content-length").and_then(|n| n.parse().ok()).unwrap_or(0)];
    reader.read_exact(&mut body)?;
    Ok(Request { method, path, headers, body: String::from_utf8_lossy(&body).into_owned() })
}
