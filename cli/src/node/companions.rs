//! The other nodes of a demo: processes of this binary, which end with this one.

use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};

use super::Flags;
use crate::address::Address;
use crate::target::KAFKA_DEFAULT;

/// Dropping them kills them.
#[derive(Default)]
pub(super) struct Companions(Vec<Child>);

impl Companions {
    /// Makes `flags` those of the first of `nodes` nodes, and starts the others on the ports after its own.
    pub(super) fn start(flags: &mut Flags, nodes: u16, folder: &Path) -> Result<Self> {
        // All are bound before any is let go, so the peer ports differ.
        let free =
            Result::<Vec<_>, _>::from_iter((0..nodes).map(|_| TcpListener::bind((Ipv4Addr::LOCALHOST, 0))))?;
        for listener in free {
            flags
                .seeds
                .push(Address { host: Ipv4Addr::LOCALHOST.to_string(), port: listener.local_addr()?.port() });
        }
        flags.peer_listen = Some(flags.seeds[0].clone());
        let files_dir = flags.files_dir.get_or_insert_with(|| folder.join("files")).clone();
        let seeds = Vec::from_iter(flags.seeds.iter().map(Address::to_string));
        std::fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;

        let listen = flags.listen.clone().unwrap_or(KAFKA_DEFAULT.parse().map_err(anyhow::Error::msg)?);
        let mut started = Self::default();
        for place in 1..nodes {
            let id = flags.node_id.saturating_add(place.into());
            let after = |Address { host, port }: &Address| {
                Address::join(host, if *port == 0 { 0 } else { u32::from(*port) + u32::from(place) })
            };
            let mut command = Command::new(std::env::current_exe()?);
            command.args(["start", "--node-id", &id.to_string(), "--seeds", &seeds.join(",")]);
            command.args(["--peer-listen", &seeds[usize::from(place)]]);
            command.args(["--listen", &after(&listen), "--http", &after(&flags.http)]);
            command
                .args(flags.advertise.iter().flat_map(|address| ["--advertise".to_owned(), after(address)]));
            command.args(flags.config.iter().flat_map(|file| ["--config".as_ref(), file.as_os_str()]));
            command.args(flags.set.iter().map(|(name, value)| format!("--set={name}={value}")));
            command
                .arg("--files-dir")
                .arg(&files_dir)
                .arg("--data-dir")
                .arg(folder.join(format!("node-{id}")));
            let log = std::fs::File::create(log_path(folder, id))?;
            // In a group of their own, Ctrl-C does not reach them before this node has stopped its job.
            command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(log).process_group(0);
            #[cfg(target_os = "linux")]
            // SAFETY: it makes one system call, and touches no memory that another thread could have locked.
            unsafe {
                command.pre_exec(|| {
                    Ok(rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL))?)
                });
            }
            started.0.push(command.spawn().context("cannot start another node")?);
        }
        Ok(started)
    }

    pub(super) fn process_ids(&self) -> Vec<u32> {
        self.0.iter().map(Child::id).collect()
    }

    /// Resolves if one fails by itself, as it does when its port is taken. One that is killed is not missed.
    pub(super) async fn failure(&mut self, first_id: i32, folder: &Path) -> anyhow::Error {
        loop {
            for (child, id) in self.0.iter_mut().zip(first_id + 1..) {
                if let Ok(Some(status)) = child.try_wait()
                    && status.code().is_some_and(|code| code != 0)
                {
                    let log = std::fs::read_to_string(log_path(folder, id)).unwrap_or_default();
                    return anyhow!("node {id} has failed with {}", log.lines().last().unwrap_or_default());
                }
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    }
}

fn log_path(folder: &Path, id: i32) -> PathBuf {
    folder.join(format!("node-{id}.log"))
}

impl Drop for Companions {
    fn drop(&mut self) {
        for child in &mut self.0 {
            drop((child.kill(), child.wait()));
        }
    }
}
