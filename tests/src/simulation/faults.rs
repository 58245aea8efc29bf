//! What can strike. Faults overlap, and each passes by itself.

use std::path::PathBuf;
use std::rc::Rc;

use logmill_protocol::ids::NodeId;
use logmill_storage::disk::{Disk, SimulatedDisk};

use super::executor::{self, Owner, chance, draw, draw_scale, now_ms, pick, sleep_ms};
use super::kafka::Kafka;
use super::network::wires;
use super::world::World;

const ROOMY_BYTES: u64 = 1 << 40;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Kill,
    /// As on SIGTERM.
    Stop,
    PowerCut,
    /// Of all nodes.
    Blackout,
    /// From some operation on, which may be one of a start. The node then crashes.
    DiskFails,
    /// Once, and what it was to sync is lost.
    SyncFails,
    DiskStalls,
    DiskFills,
    DiskLost,
    BitFlips,
    Pause,
    /// Long enough for tombstones and markers to be dropped meanwhile.
    Absence,
    /// Of one node or one pair, in one direction or both. The others may notice long before it does.
    Partition,
    /// Connections between nodes break, and their frames are garbled.
    BadWires,
    /// Clients' requests and answers are lost, and requests come late.
    BadClientWires,
    Reassign,
    Decommission,
    /// A one-way partition or a stalled disk that stays, after the other faults.
    LastingHarm,
}

impl Fault {
    pub const ALL: [Self; 18] = {
        use Fault::*;
        [
            Kill,
            Stop,
            PowerCut,
            Blackout,
            DiskFails,
            SyncFails,
            DiskStalls,
            DiskFills,
            DiskLost,
            BitFlips,
            Pause,
            Absence,
            Partition,
            BadWires,
            BadClientWires,
            Reassign,
            Decommission,
            LastingHarm,
        ]
    };

    pub(super) fn nodes_min(self) -> usize {
        match self {
            Self::Decommission => 4,
            Self::DiskLost | Self::BitFlips | Self::Partition | Self::BadWires => 3,
            Self::Reassign | Self::LastingHarm => 3,
            _ => 1,
        }
    }
}

impl World {
    pub async fn strike_often(self: Rc<Self>, owner: Owner) {
        if chance(0.7) {
            self.until(|world| !world.places.borrow().is_empty()).await;
        }
        while !self.plan.faults.is_empty() {
            sleep_ms(draw(0..self.plan.fault_gap_ms_max)).await;
            executor::spawn(owner, self.clone().strike(pick(&self.plan.faults), draw(0..self.plan.nodes)));
        }
    }

    async fn strike(self: Rc<Self>, fault: Fault, node: usize) {
        let (machine, all, duration_ms) = (&self.machines[node], 0..self.plan.nodes, draw_scale(50, 6000));
        let Some(run) = self.run_of(node) else { return };
        let is_set_up = !self.places.borrow().is_empty();
        let may_harm = is_set_up && self.victim.get().is_none_or(|victim| victim == node);
        tracing::info!("{fault:?} at node {node}, for {duration_ms} ms");
        let count = || self.count(&format!("{fault:?}"));
        match fault {
            Fault::Kill | Fault::PowerCut => self.crash(node, fault == Fault::PowerCut, duration_ms),
            Fault::Absence => self.crash(node, false, draw(4000..8000)),
            Fault::Blackout => all.for_each(|node| self.crash(node, true, draw(0..500))),
            Fault::Stop => {
                executor::spawn(Owner::default(), async move {
                    run.stop_jobs().await;
                    run.door.stop();
                });
            }
            Fault::DiskFails => self.doom_disk(node, draw(0..30)),
            Fault::SyncFails => {
                machine.may_fail.set(true);
                machine.disk.borrow().fail_sync(draw(0..10));
            }
            Fault::DiskStalls => {
                count();
                machine.is_stalled.set(true);
                sleep_ms(2 * duration_ms).await;
                return machine.is_stalled.set(false);
            }
            Fault::DiskFills if is_set_up => {
                count();
                let is_everywhere = chance(0.3);
                let nodes = Vec::from_iter(
                    all.filter(|&each| each == node || is_everywhere && self.run_of(each).is_some()),
                );
                let disks = || nodes.iter().map(|node| self.machines[*node].disk.borrow().clone());
                disks().for_each(|disk| disk.set_capacity(disk.used_bytes() + draw(0..50_000)));
                sleep_ms(duration_ms).await;
                return disks().for_each(|disk| disk.set_capacity(ROOMY_BYTES));
            }
            Fault::DiskLost if may_harm && self.victim.replace(Some(node)).is_none() => {
                self.crash(node, true, duration_ms);
                machine.disk.replace(SimulatedDisk::default());
            }
            Fault::BitFlips if may_harm => {
                self.victim.set(Some(node));
                if flip_bit(&machine.disk.borrow()).is_none() {
                    return;
                }
            }
            Fault::Pause => {
                count();
                run.pause();
                sleep_ms(duration_ms).await;
                return run.resume();
            }
            Fault::Partition => {
                count();
                let cut = self.partition(node, chance(0.5), chance(0.3));
                wires(|wires| wires.cut.extend(&cut));
                if chance(0.5) {
                    wires(|wires| wires.abandon(node));
                }
                sleep_ms(duration_ms).await;
                return wires(|wires| wires.cut.retain(|pair| !cut.contains(pair)));
            }
            Fault::BadWires => {
                count();
                wires(|wires| (wires.reset_one(), wires.garbling = 0.02));
                sleep_ms(duration_ms / 2).await;
                return wires(|wires| wires.garbling = 0.0);
            }
            Fault::Reassign if is_set_up => {
                let mut nodes = Vec::from_iter(all);
                let replicas = Vec::from_iter((0..3).map(|_| nodes.swap_remove(draw(0..nodes.len()))));
                let place = pick(&self.places.borrow());
                if !Kafka::new(&self).reassign(&place, &replicas).await {
                    return;
                }
            }
            Fault::Decommission if is_set_up => {
                let (client, leaving) = (run.door.client(), NodeId(draw(all) as i32));
                if run.nursery.run(move || client.decommission(leaving, true)).await != Ok(Ok(())) {
                    return;
                }
            }
            _ => return,
        }
        count();
    }

    fn partition(&self, node: usize, is_one_way: bool, is_one_pair: bool) -> Vec<(usize, usize)> {
        let mut others = Vec::from_iter((0..self.plan.nodes).filter(|other| *other != node));
        if is_one_pair {
            others = vec![pick(&others)];
        }
        let ways = if is_one_way { pick(&[0..1, 1..2]) } else { 0..2 };
        others.into_iter().flat_map(|other| [(node, other), (other, node)][ways.clone()].to_vec()).collect()
    }

    pub fn harm_for_good(&self) {
        let node = draw(0..self.plan.nodes);
        if chance(0.3) {
            tracing::info!("the disk of node {node} stalls for good");
            self.count("a disk stalled for good");
            return self.machines[node].is_stalled.set(true);
        }
        let cut = self.partition(node, true, false);
        tracing::info!("{cut:?} are cut for good");
        self.count("a partition stayed for good");
        wires(|wires| wires.cut.extend(cut));
    }

    pub fn heal(&self) {
        tracing::info!("the faults stop");
        self.has_faults.set(false);
        wires(|wires| (wires.cut.clear(), wires.garbling = 0.0));
        for (node, machine) in self.machines.iter().enumerate() {
            machine.is_stalled.set(false);
            machine.down_until_ms.set(0);
            machine.disk.borrow().set_capacity(ROOMY_BYTES);
            if let Some(run) = self.run_of(node) {
                run.resume();
            }
            if machine.may_fail.get() {
                self.end(node, true);
            }
        }
    }

    pub fn crash(&self, node: usize, loses_power: bool, down_ms: u64) {
        self.end(node, !loses_power);
        self.crash_disk(node, loses_power);
        self.machines[node].down_until_ms.set(now_ms() + down_ms);
    }

    pub fn crash_disk(&self, node: usize, loses_power: bool) {
        self.machines[node].disk.replace_with(|disk| match loses_power {
            true => disk.after_power_cut(if chance(0.4) { 0 } else { draw(1..u64::MAX) }),
            false => disk.after_kill(),
        });
    }

    pub fn doom_disk(&self, node: usize, operations: u64) {
        let machine = &self.machines[node];
        machine.may_fail.set(true);
        machine.disk.borrow().fail_at(machine.disk.borrow().operations() + operations);
    }
}

/// In a segment or an index, if a walk down the folders finds one.
fn flip_bit(disk: &SimulatedDisk) -> Option<()> {
    let mut path = PathBuf::from("/data/logs");
    for _ in ["topic", "partition", "file"] {
        path.push(pick(&disk.list(&path).ok().filter(|names| !names.is_empty())?));
    }
    let bytes = disk.map(&path).ok().filter(|bytes| !bytes.is_empty())?.len();
    // Headers are a small part of the bytes, and the part that no checksum of Kafka's covers is in them.
    let position = draw(0..if chance(0.3) { bytes.min(21) } else { bytes });
    tracing::info!("byte {position} of {} is damaged", path.display());
    disk.flip_bit(&path, position).ok()
}
