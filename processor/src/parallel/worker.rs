//! One worker: it does each order with its share of the keys, and says what came of it.

use std::collections::{BTreeMap, VecDeque};

use bytes::Bytes;
use logmill_broker::Fetched;
use logmill_protocol::ids::Offset;
use logmill_sql::plan::JobPlan;

use super::arrange::{self, Net};
use super::inbox::Sealed;
use super::order::{Pass, Standing};
use super::parcel::Moment;
use super::{Address, Assignment, Cargo, Exchange, Inbox, Layout, Order, Ownership, Reply, Share};
use crate::divert;
use crate::engine::Engine;
use crate::fault::Fault;
use crate::operator::{Graph, Rejection, Rejects};
use crate::output::{Appended, Destination, Outgoing, Output};
use crate::state::{Budget, Snapshot};

/// An assignment, with its records or why there are none.
type Taken = (Assignment, Result<Fetched, String>);

/// What a worker gets from the place where it runs.
pub(crate) trait Site {
    /// An assignment that no other worker has taken.
    fn next_assignment(&mut self) -> Result<Option<Taken>, Fault>;

    /// The parcel must be in that worker's inbox before this one's reply reaches the lead.
    fn deliver(&mut self, worker: usize, address: Address, cargo: Cargo) -> Result<(), Fault>;
}

pub(crate) struct Worker {
    /// Its sources only decode: the lead knows where they stand.
    pub(crate) engine: Engine,
    role: Role,
    plan: JobPlan,
    /// Its share of the state, until it is restored.
    snapshot: Option<Snapshot>,
    /// By rank.
    held: BTreeMap<usize, Held>,
}

struct Role {
    index: usize,
    layout: Layout,
    ownership: Ownership,
}

/// What a worker read in this round, kept for the dead letters that later stages may find.
struct Held {
    source: usize,
    partition: i32,
    batches: Vec<Bytes>,
    /// By piece and origin.
    offsets: Vec<Vec<Offset>>,
    rejected: Vec<Rejection<Offset>>,
}

/// The output, as the operators see it during one order.
struct Dispatch<'a> {
    output: &'a mut dyn Output,
    site: &'a mut dyn Site,
    role: &'a Role,
    moment: Moment,
    may_combine: bool,
    /// Of the assignment that is being read.
    offsets: Vec<Vec<Offset>>,
    reply: Reply,
}

impl Worker {
    pub(crate) fn new(
        plan: &JobPlan,
        (index, workers): (usize, usize),
        snapshot: Snapshot,
        budget: Budget,
        now_ms: i64,
    ) -> Result<Self, Fault> {
        let (mut engine, layout) = (Engine::within(plan, budget, now_ms)?, Layout::of(plan));
        engine.core.graph.split(plan, &layout, index, workers)?;
        let role = Role { index, ownership: Ownership::new(plan, &layout, workers), layout };
        Ok(Self { engine, role, plan: plan.clone(), snapshot: Some(snapshot), held: BTreeMap::new() })
    }

    pub(crate) fn obey(
        &mut self,
        order: &Order,
        inbox: &Inbox,
        output: &mut dyn Output,
        site: &mut dyn Site,
    ) -> Result<Reply, Fault> {
        let Self { engine, role, plan, snapshot, held } = self;
        let reply = Reply { worker: role.index, ..Reply::default() };
        let mut dispatch = Dispatch {
            output,
            site,
            role,
            moment: Moment::Before,
            may_combine: true,
            offsets: Vec::new(),
            reply,
        };
        match order {
            Order::Restore => {
                snapshot.take().map_or(Ok(()), |all| engine.restore(all, &mut dispatch).map(drop))?
            }
            Order::Read { now_ms, may_combine, .. } => {
                dispatch.may_combine = *may_combine;
                held.clear();
                tick(engine, 0, *now_ms, &mut dispatch)?;
                read(engine, held, &mut dispatch)?;
            }
            Order::Stage { stage, pass, may_combine } => {
                dispatch.may_combine = *may_combine;
                let mut run = Stage { engine, dispatch: &mut dispatch, others: &[] };
                run.run(*stage, pass, inbox.take(*stage), plan)?;
            }
            Order::Divert => divert_all(engine, held, inbox.take(role.layout.stages()), &mut dispatch)?,
            Order::Save => {
                held.clear();
                engine.core.graph.save(&mut dispatch, &mut engine.core.budget)?;
            }
        }
        let (mut reply, graph) = (dispatch.reply, &mut engine.core.graph);
        reply.counts += std::mem::take(&mut engine.core.counts);
        reply.standing = Standing {
            has_changes: graph.has_changes(),
            has_large_sums: graph.has_large_sums(),
            next_due_ms: graph.next_due_ms(),
            next_tick_ms: graph.next_tick_ms(),
            next_window: graph.next_window(),
            sizes: graph.sizes().map(|(_, size)| size).collect(),
        };
        Ok(reply)
    }
}

fn tick(engine: &mut Engine, stage: usize, now_ms: i64, dispatch: &mut Dispatch) -> Result<(), Fault> {
    (engine.core.graph.stage, engine.core.now_ms) = (stage, now_ms);
    engine.core.run(dispatch, &mut Rejects::default(), Graph::tick)
}

fn read(engine: &mut Engine, held: &mut BTreeMap<usize, Held>, dispatch: &mut Dispatch) -> Result<(), Fault> {
    while let Some((assignment, fetched)) = dispatch.site.next_assignment()? {
        let Assignment { rank, source, partition, mut position, .. } = assignment;
        let outcome = fetched.as_ref().map(Into::into).map_err(Clone::clone);
        if let Ok(Fetched { batches, .. }) = fetched {
            dispatch.moment = Moment::Piece { rank, number: 0, reader: dispatch.role.index };
            let (reader, core) = (&mut engine.sources[source], &mut engine.core);
            let rejected = reader.read_apart(partition.index, &batches, &mut position, core, dispatch)?;
            dispatch.reply.has_rejected |= !rejected.is_empty();
            let offsets = std::mem::take(&mut dispatch.offsets);
            held.insert(rank, Held { source, partition: partition.index, batches, offsets, rejected });
        }
        dispatch.reply.read.push((rank, outcome.map(|sighting| (sighting, position.watermark))));
    }
    Ok(())
}

fn divert_all(
    engine: &Engine,
    held: &mut BTreeMap<usize, Held>,
    parcels: Vec<(Address, Sealed)>,
    output: &mut dyn Output,
) -> Result<(), Fault> {
    for (address, sealed) in parcels {
        let (Moment::Piece { rank, number, .. }, Cargo::Rejected(all)) = (address.moment, sealed.open()?)
        else {
            unreachable!("only the rejections of records follow the last stage")
        };
        let Held { offsets, rejected, .. } = held.get_mut(&rank).expect("they come back to their reader");
        rejected.extend(all.into_iter().map(|Rejection { subject, verdict, cause }| Rejection {
            subject: offsets[number][subject as usize],
            verdict,
            cause,
        }));
    }
    std::mem::take(held).into_values().try_for_each(
        |Held { source, partition, batches, rejected, .. }| {
            divert::records(rejected, &engine.sources[source].plan().topic, partition, &batches, output)
        },
    )
}

struct Stage<'a, 'b> {
    engine: &'a mut Engine,
    dispatch: &'a mut Dispatch<'b>,
    others: &'a [i64],
}

impl<'a> Stage<'a, '_> {
    fn run(
        &mut self,
        stage: usize,
        pass: &'a Pass,
        parcels: Vec<(Address, Sealed)>,
        plan: &JobPlan,
    ) -> Result<(), Fault> {
        self.engine.core.graph.stage = stage;
        if let Pass::Advance { now_ms, marks, others } = pass {
            self.others = others;
            now_ms.map_or(Ok(()), |now_ms| tick(self.engine, stage, now_ms, self.dispatch))?;
            for (source, mark) in self.engine.sources.iter().zip(marks) {
                self.engine.core.graph.mark(source.place_in_plan(), mark.watermark, mark.is_idle);
            }
        }
        self.take_all(parcels, plan)?;
        self.engine.core.run(self.dispatch, &mut Rejects::default(), |graph, mut around| {
            match pass {
                Pass::Advance { .. } => graph.advance(around.borrow())?,
                Pass::Flush => graph.flush(around.borrow())?,
            }
            graph.end_stage(matches!(pass, Pass::Flush), around)
        })
    }

    fn take_all(&mut self, mut parcels: Vec<(Address, Sealed)>, plan: &JobPlan) -> Result<(), Fault> {
        let (steps, room_bytes) =
            (&self.dispatch.role.layout.steps, self.engine.core.budget.pool.share_bytes());
        parcels.sort_by_key(|(address, _)| *address);
        let (mut parcels, mut nets) = (parcels.into_iter().peekable(), BTreeMap::new());
        while let Some(&(first, _)) = parcels.peek() {
            let Address { moment, place, input, .. } = first;
            let mut senders: BTreeMap<usize, VecDeque<Sealed>> = BTreeMap::new();
            while let Some((address, sealed)) =
                parcels.next_if(|(address, _)| Address { sender: first.sender, ..*address } == first)
            {
                senders.entry(address.sender).or_default().push_back(sealed);
            }
            self.dispatch.moment = moment;
            arrange::by_origin(senders.into_values().collect(), &mut |cargo| match cargo {
                Cargo::Rows(changes) if steps[place].nets[input] && changes.rows.retractions.is_some() => {
                    let net = nets.entry((place, input)).or_insert_with(|| {
                        let keys =
                            if let Share::ByKey(keys) = &steps[place].share { &keys[input][..] } else { &[] };
                        Net::new(plan.nodes[plan.nodes[place].inputs[input]].schema.clone(), keys.to_vec())
                    });
                    net.add(&changes.rows);
                    net.check_size(room_bytes, &plan.nodes[place].id)
                }
                other => self.take(place, input, other),
            })?;
        }
        self.dispatch.moment = Moment::After;
        nets.into_iter()
            .try_for_each(|((place, input), net)| net.drain(&mut |cargo| self.take(place, input, cargo)))
    }

    fn take(&mut self, place: usize, input: usize, mut cargo: Cargo) -> Result<(), Fault> {
        let (moment, mut rejects) = (self.dispatch.moment, Rejects::default());
        if let Cargo::Rows(consignment) = &mut cargo {
            self.dispatch.reply.rows_received += consignment.rows.len() as u64;
            if let Moment::Piece { rank, .. } = moment {
                consignment.others = consignment.others.min(self.others[rank]);
            }
        }
        self.engine
            .core
            .run(self.dispatch, &mut rejects, |graph, around| graph.receive(place, input, cargo, around))?;
        if rejects.records.is_empty() {
            return Ok(());
        }
        let Moment::Piece { reader, .. } = moment else {
            unreachable!("only the rows of a piece have origins")
        };
        let Dispatch { role, site, reply, .. } = self.dispatch;
        reply.has_rejected = true;
        let address = Address { stage: role.layout.stages(), moment, place, input, sender: role.index };
        site.deliver(reader, address, Cargo::Rejected(rejects.records))
    }
}

impl Exchange for Dispatch<'_> {
    fn begin_piece(&mut self, offsets: &[Offset]) {
        if let Moment::Piece { number, .. } = &mut self.moment {
            *number = self.offsets.len();
        }
        self.offsets.push(offsets.to_vec());
    }

    fn send(&mut self, worker: usize, place: usize, input: usize, cargo: Cargo) -> Result<(), Fault> {
        // Partials are small sums, which must be in before any row that might overflow.
        let moment = if matches!(cargo, Cargo::Partials(_)) { Moment::Before } else { self.moment };
        let (stage, sender) = (self.role.layout.steps[place].stage, self.role.index);
        self.site.deliver(worker, Address { stage, moment, place, input, sender }, cargo)
    }

    fn may_combine(&self) -> bool {
        self.may_combine
    }
}

impl Output for Dispatch<'_> {
    #[inline]
    fn append(&mut self, destination: Destination, record: Outgoing) -> Result<Appended, Fault> {
        if let (Destination::State, Some(key)) = (destination, record.key)
            && let Some(merge) = self.role.ownership.merge_of(key)
        {
            self.reply.common.push((key.to_vec(), merge, record.value.map(<[u8]>::to_vec)));
            self.reply.has_written = true;
            return Ok(Appended::Yes);
        }
        self.output.append(destination, record).inspect(|appended| self.reply.note(destination, appended))
    }

    #[inline]
    fn append_in(
        &mut self,
        to: Destination,
        partition: Option<i32>,
        record: Outgoing,
    ) -> Result<Appended, Fault> {
        self.output.append_in(to, partition, record).inspect(|appended| self.reply.note(to, appended))
    }

    fn refusal(&self, destination: Destination, record: Outgoing) -> Option<String> {
        self.output.refusal(destination, record)
    }

    fn look_up(&mut self, place: usize, keys: &[String]) -> Result<Vec<Vec<String>>, Fault> {
        self.output.look_up(place, keys)
    }

    fn exchange(&mut self) -> Option<&mut dyn Exchange> {
        Some(self)
    }
}

impl Reply {
    #[inline]
    fn note(&mut self, destination: Destination, appended: &Appended) {
        if *appended == Appended::Yes {
            self.has_written = true;
            destination.count(&mut self.counts);
        }
    }
}
