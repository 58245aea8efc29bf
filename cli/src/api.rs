//! Calls a node's HTTP API.

use std::io::{BufRead, BufReader, ErrorKind, Read};
use std::ops::Range;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use logmill_admin::{DeployRequest, Proposal, QueryRequest, RebalanceRequest, Refusal, TransformRequest};
use logmill_broker::backup::{Cut, PartitionCut};
use logmill_broker::{ClusterStatus, Move};
use logmill_processor::{Deployment, Explanation, JobStatus, QueryEvent};
use logmill_protocol::ids::{Offset, PartitionId, ProducerId};
use serde::de::DeserializeOwned;
use ureq::http::{HeaderValue, Request, Response, StatusCode, Uri, header};
use ureq::middleware::MiddlewareNext;
use ureq::{Agent, Body, SendBody};

use crate::credentials::{self, Login};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const CALL_TIMEOUT: Duration = Duration::from_secs(100);
const RESPONSE_BYTES_MAX: u64 = 256 << 20;

/// The node's own reason for refusing.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.error)]
pub(crate) struct Refused(pub Refusal);

pub(crate) struct Api {
    agent: Agent,
    base: String,
}

impl Api {
    pub(crate) fn new(admin: &str, security: &credentials::Flags, login: Option<Login>) -> Result<Self> {
        let usual = if security.has_tls() { "https" } else { "http" };
        let (scheme, rest) = admin.trim().split_once("://").unwrap_or((usual, admin.trim()));
        let (scheme, rest) = (scheme.to_lowercase(), rest.trim_end_matches('/'));
        let base = format!("{scheme}://{rest}");
        ensure!(
            matches!(&*scheme, "http" | "https") && base.parse::<Uri>().is_ok(),
            "--admin {admin:?} is not an HTTP address, such as http://127.0.0.1:9644"
        );
        // Like the Kafka connections, these go straight to the node, whatever proxy is set for the web.
        let mut config = Agent::config_builder()
            .proxy(None)
            .max_redirects(0)
            .http_status_as_error(false)
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .timeout_global(Some(CALL_TIMEOUT));
        if scheme == "https" {
            config = config.tls_config(security.for_http()?);
        }
        if let Some(Login { user, password, .. }) = login {
            let value: HeaderValue =
                format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}"))).try_into()?;
            config = config.middleware(move |mut request: Request<SendBody>, next: MiddlewareNext| {
                request.headers_mut().insert(header::AUTHORIZATION, value.clone());
                next.handle(request)
            });
        }
        Ok(Self { agent: config.build().new_agent(), base })
    }

    /// Dropping the events ends the query.
    pub(crate) fn query(
        &self,
        request: &QueryRequest,
    ) -> Result<impl Iterator<Item = Result<QueryEvent>> + use<>> {
        let endless =
            self.agent.post(format!("{}/v1/queries", self.base)).config().timeout_global(None).build();
        let lines =
            BufReader::new(self.accepted(endless.send_json(request))?.into_body().into_reader()).lines();
        Ok(lines.map(|line| Ok(serde_json::from_str(&line.context("the connection to the node is lost")?)?)))
    }

    pub(crate) fn propose(&self, topic: &str) -> Result<Proposal> {
        self.read(
            self.accepted(
                self.agent.get(format!("{}/v1/topics/{}/table", self.base, segment(topic))).call(),
            )?,
        )
    }

    pub(crate) fn deploy(&self, request: &DeployRequest) -> Result<Deployment> {
        self.read(self.accepted(self.agent.post(self.jobs()).send_json(request))?)
    }

    pub(crate) fn deploy_transform(&self, request: &TransformRequest) -> Result<Deployment> {
        self.read(self.accepted(self.agent.post(format!("{}/v1/transforms", self.base)).send_json(request))?)
    }

    pub(crate) fn list(&self) -> Result<Vec<JobStatus>> {
        self.read(self.accepted(self.agent.get(self.jobs()).call())?)
    }

    pub(crate) fn status(&self, name: &str) -> Result<JobStatus> {
        self.read(self.accepted(self.agent.get(self.job(name)).call())?)
    }

    pub(crate) fn explain(&self, name: &str) -> Result<Vec<Explanation>> {
        self.read(self.accepted(self.agent.get(format!("{}/plan", self.job(name))).call())?)
    }

    pub(crate) fn act<T: DeserializeOwned>(&self, name: &str, action: &str) -> Result<T> {
        self.read(self.accepted(self.agent.post(format!("{}/{action}", self.job(name))).send_empty())?)
    }

    pub(crate) fn delete(&self, name: &str) -> Result<()> {
        self.accepted(self.agent.delete(self.job(name)).call()).map(drop)
    }

    pub(crate) fn cluster(&self) -> Result<ClusterStatus> {
        self.read(self.accepted(self.agent.get(format!("{}/v1/cluster", self.base)).call())?)
    }

    pub(crate) fn decommission(&self, node: i32, is_wanted: bool) -> Result<ClusterStatus> {
        let url = format!("{}/v1/cluster/nodes/{node}/decommission", self.base);
        let answer =
            if is_wanted { self.agent.post(url).send_empty() } else { self.agent.delete(url).call() };
        self.read(self.accepted(answer)?)
    }

    pub(crate) fn rebalance(&self, request: &RebalanceRequest) -> Result<Vec<Move>> {
        self.read(
            self.accepted(self.agent.post(format!("{}/v1/cluster/rebalance", self.base)).send_json(request))?,
        )
    }

    pub(crate) fn cut(&self) -> Result<Cut> {
        self.read(self.accepted(self.agent.post(self.internal("backup")).send_empty())?)
    }

    pub(crate) fn hold_compaction(&self) -> Result<()> {
        self.read(self.accepted(self.agent.post(self.internal("backup/hold")).send_empty())?)
    }

    /// Appends batches to `out`, and gives the offset to go on from.
    pub(crate) fn read_cut(
        &self,
        partition: PartitionId,
        cut: &PartitionCut,
        from: Offset,
        out: &mut Vec<u8>,
    ) -> Result<Offset> {
        let answer = self
            .accepted(self.agent.post(self.internal("backup/records")).send_json((partition, cut, from)))?;
        let (mut body, mut next) = (answer.into_body().into_reader(), [0; 8]);
        body.read_exact(&mut next)?;
        body.read_to_end(out)?;
        Ok(Offset(i64::from_be_bytes(next)))
    }

    pub(crate) fn begin_restore(
        &self,
        cut: &Cut,
    ) -> Result<(ProducerId, Vec<logmill_protocol::ids::TopicId>)> {
        self.read(self.accepted(self.agent.post(self.internal("restore")).send_json(cut))?)
    }

    pub(crate) fn restore_records(
        &self,
        (partition, producer): (PartitionId, ProducerId),
        offsets: Range<Offset>,
        batches: &[u8],
    ) -> Result<()> {
        let url =
            self.internal(&format!("restore/{partition}/{}/{}/{}", producer.0, offsets.start, offsets.end));
        self.read(self.accepted(self.agent.put(url).send(batches))?)
    }

    pub(crate) fn finish_restore(&self, cut: &Cut) -> Result<()> {
        self.read(self.accepted(self.agent.put(self.internal("restore")).send_json(cut))?)
    }

    fn internal(&self, path: &str) -> String {
        format!("{}/internal/{path}", self.base)
    }

    fn jobs(&self) -> String {
        format!("{}/v1/jobs", self.base)
    }

    fn job(&self, name: &str) -> String {
        format!("{}/{}", self.jobs(), segment(name))
    }

    fn accepted(&self, outcome: Result<Response<Body>, ureq::Error>) -> Result<Response<Body>> {
        let response = outcome.map_err(|error| {
            let cause = match error {
                ureq::Error::Timeout(ureq::Timeout::Global) => {
                    return anyhow!("{} did not answer in time; `logmill job list` shows what it did", self.base);
                }
                ureq::Error::Io(cause) if cause.kind() == ErrorKind::ConnectionRefused => cause.kind().to_string(),
                ureq::Error::Timeout(_) | ureq::Error::HostNotFound => error.to_string(),
                other => {
                    return anyhow!("cannot talk to the node at {} ({other}); check --admin and the --tls flags", self.base);
                }
            };
            anyhow!(
                "cannot reach the node at {} ({cause}); start one with `logmill start`, or give its HTTP address with --admin",
                self.base
            )
        })?;
        match response.status() {
            status if status.is_success() => Ok(response),
            StatusCode::UNAUTHORIZED => {
                bail!("{}; check --user and its password", self.read::<Refusal>(response)?.error)
            }
            _ => Err(Refused(self.read(response)?).into()),
        }
    }

    fn read<T: DeserializeOwned>(&self, mut response: Response<Body>) -> Result<T> {
        response.body_mut().with_config().limit(RESPONSE_BYTES_MAX).read_json().map_err(|cause| {
            anyhow!(
                "{} does not answer as Logmill does ({}, {cause}); check --admin",
                self.base,
                response.status()
            )
        })
    }
}

fn segment(name: &str) -> String {
    let spell =
        |b: u8| if b.is_ascii_alphanumeric() { char::from(b).to_string() } else { format!("%{b:02X}") };
    name.bytes().map(spell).collect()
}
