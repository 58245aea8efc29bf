//! A Logmill node on loopback in a scratch folder, and the `logmill` commands that drive it.

use std::io::{BufWriter, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use serde_json::Value;
use tempfile::TempDir;

use crate::Result;
use crate::process::{output_of, poll};

/// The `topic` commands of a binary, for any broker.
#[derive(Clone)]
pub struct Client {
    pub binary: String,
    pub brokers: String,
}

impl Client {
    pub fn command(&self, words: &str) -> Command {
        let mut command = Command::new(&self.binary);
        command.args(words.split(' ')).env("LOGMILL_BROKERS", &self.brokers);
        command
    }

    pub fn ask(&self, words: &str) -> Result<String> {
        output_of(&mut self.command(words))
    }

    pub fn produce(&self, topic: &str, lines: impl IntoIterator<Item = String>) -> Result<()> {
        let mut producer =
            self.command("topic produce").arg(topic).stdin(Stdio::piped()).stdout(Stdio::null()).spawn()?;
        let mut input = BufWriter::with_capacity(1 << 16, producer.stdin.take().ok_or("no pipe")?);
        lines.into_iter().try_for_each(|line| writeln!(input, "{line}"))?;
        drop(input);
        if producer.wait()?.success() { Ok(()) } else { Err("the records were not written".into()) }
    }
}

pub struct Node {
    pub client: Client,
    pub folder: TempDir,
    command: Command,
    process: Child,
    admin: String,
}

impl Drop for Node {
    fn drop(&mut self) {
        drop(self.process.kill().and_then(|()| self.process.wait()));
    }
}

impl Node {
    pub fn start(binary: &str, settings: &[(&str, u64)]) -> Result<Self> {
        let free = [TcpListener::bind("127.0.0.1:0")?, TcpListener::bind("127.0.0.1:0")?];
        let (brokers, http) = (free[0].local_addr()?.to_string(), free[1].local_addr()?.to_string());
        let (folder, mut command) = (tempfile::tempdir()?, Command::new(binary));
        drop(free);
        command.args(["start", "--listen", &brokers, "--http", &http, "--data-dir"]).arg(folder.path());
        command.args(settings.iter().map(|(name, value)| format!("--set={name}={value}")));
        let (client, admin) = (Client { binary: binary.into(), brokers }, format!("http://{http}"));
        let node = Self { client, folder, process: command.stderr(Stdio::null()).spawn()?, command, admin };
        poll(|| Ok(output_of(&mut node.job("list")).ok()))?;
        Ok(node)
    }

    /// Returns once the new process listens.
    pub fn crash_and_restart(&mut self) -> Result<()> {
        self.process.kill().and_then(|()| self.process.wait())?;
        self.process = self.command.spawn()?;
        while TcpStream::connect(&self.client.brokers).is_err() {
            if let Some(status) = self.process.try_wait()? {
                return Err(format!("the node did not start: {status}").into());
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        Ok(())
    }

    /// As an operator would.
    pub fn stop(&mut self) -> Result<()> {
        output_of(Command::new("kill").arg(self.process.id().to_string()))?;
        if self.process.wait()?.success() { Ok(()) } else { Err("the node did not stop cleanly".into()) }
    }

    pub fn process_id(&self) -> u32 {
        self.process.id()
    }

    pub fn job(&self, words: &str) -> Command {
        self.admin(&format!("job {words}"))
    }

    pub fn admin(&self, words: &str) -> Command {
        let mut command = self.client.command(words);
        command.env("LOGMILL_ADMIN", &self.admin);
        command
    }

    pub fn deploy(&self, name: &str, sql: &str) -> Result<()> {
        let file = self.folder.path().join(format!("{name}.sql"));
        std::fs::write(&file, sql)?;
        output_of(self.job("deploy").arg(&file)).map(drop)
    }

    /// A job's status, once it passes a test.
    pub fn status_when(&self, name: &str, test: impl Fn(&Value) -> bool) -> Result<Value> {
        poll(|| {
            // A process for each look would take CPU from what is measured.
            let request = ureq::get(format!("{}/v1/jobs/{name}", self.admin)).config().proxy(None).build();
            let status: Value = request.call()?.body_mut().read_json()?;
            match status["error"].as_str() {
                Some(error) => Err(error.into()),
                None => Ok(Some(status).filter(&test)),
            }
        })
    }
}
