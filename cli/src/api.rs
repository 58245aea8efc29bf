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
use logmill_protocol::ids::{Offset, PartitionId, ProducerId, TopicId};
use serde::Serialize;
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
        let endless = self.agent.post(self.url("/v1/queries")).config().timeout_global(None).build();
        let lines =
            BufReader::new(self.accepted(endless.send_json(request))?.into_body().into_reader()).lines();
        Ok(lines.map(|line| Ok(serde_json::from_str(&line.context("the connection to the node is lost")?)?)))
    }

    pub(crate) fn propose(&self, topic: &str) -> Result<Proposal> {
        self.get(&format!("/v1/topics/{}/table", segment(topic)))
    }

    pub(crate) fn deploy(&self, request: &DeployRequest) -> Result<Deployment> {
        self.post("/v1/jobs", request)
    }

    pub(crate) fn deploy_transform(&self, request: &TransformRequest) -> Result<Deployment> {
        self.post("/v1/transforms", request)
    }

    pub(crate) fn list(&self) -> Result<Vec<JobStatus>> {
        self.get("/v1/jobs")
    }

    pub(crate) fn status(&self, name: &str) -> Result<JobStatus> {
        self.get(&job_path(name))
    }

    pub(crate) fn explain(&self, name: &str) -> Result<Vec<Explanation>> {
        self.get(&format!("{}/plan", job_path(name)))
    }

    pub(crate) fn act<T: DeserializeOwned>(&self, name: &str, action: &str) -> Result<T> {
        self.post_empty(&format!("{}/{action}", job_path(name)))
    }

    pub(crate) fn delete(&self, name: &str) -> Result<()> {
        self.accepted(self.agent.delete(self.url(&job_path(name))).call()).map(drop)
    }

    pub(crate) fn cluster(&self) -> Result<ClusterStatus> {
        self.get("/v1/cluster")
    }

    pub(crate) fn decommission(&self, node: i32, is_wanted: bool) -> Result<ClusterStatus> {
        let path = format!("/v1/cluster/nodes/{node}/decommission");
        if is_wanted {
            self.post_empty(&path)
        } else {
            self.answer(self.agent.delete(self.url(&path)).call())
        }
    }

    pub(crate) fn rebalance(&self, request: &RebalanceRequest) -> Result<Vec<Move>> {
        self.post("/v1/cluster/rebalance", request)
    }

    pub(crate) fn cut(&self) -> Result<Cut> {
        self.post_empty("/internal/backup")
    }

    pub(crate) fn hold_compaction(&self) -> Result<()> {
        self.post_empty("/internal/backup/hold")
    }

    /// Appends batches to `out`, and gives the offset to go on from.
    pub(crate) fn read_cut(
        &self,
        partition: PartitionId,
        cut: &PartitionCut,
        from: Offset,
        out: &mut Vec<u8>,
    ) -> Result<Offset> {
        let request = self.agent.post(self.url("/internal/backup/records"));
        let answer = self.accepted(request.send_json((partition, cut, from)))?;
        let (mut body, mut next) = (answer.into_body().into_reader(), [0; 8]);
        body.read_exact(&mut next)?;
        body.read_to_end(out)?;
        Ok(Offset(i64::from_be_bytes(next)))
    }

    pub(crate) fn begin_restore(&self, cut: &Cut) -> Result<(ProducerId, Vec<TopicId>)> {
        self.post("/internal/restore", cut)
    }

    pub(crate) fn restore_records(
        &self,
        (partition, producer): (PartitionId, ProducerId),
        offsets: Range<Offset>,
        batches: &[u8],
    ) -> Result<()> {
        let path = format!("/internal/restore/{partition}/{}/{}/{}", producer.0, offsets.start, offsets.end);
        self.answer(self.agent.put(self.url(&path)).send(batches))
    }

    pub(crate) fn finish_restore(&self, cut: &Cut) -> Result<()> {
        self.answer(self.agent.put(self.url("/internal/restore")).send_json(cut))
    }

    fn url(&self, path: &str) -> String {
        format!("{}{path}", self.base)
    }

    fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.answer(self.agent.get(self.url(path)).call())
    }

    fn post<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T> {
        self.answer(self.agent.post(self.url(path)).send_json(body))
    }

    fn post_empty<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.answer(self.agent.post(self.url(path)).send_empty())
    }

    fn answer<T: DeserializeOwned>(&self, outcome: Result<Response<Body>, ureq::Error>) -> Result<T> {
        self.read(self.accepted(outcome)?)
    }

    fn accepted(&self, outcome: Result<Response<Body>, ureq::Error>) -> Result<Response<Body>> {
        let response = outcome.map_err(|error| no_answer(&self.base, error))?;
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

/// Says what to do about a call that got no response.
fn no_answer(base: &str, error: ureq::Error) -> anyhow::Error {
    let cause = match error {
        ureq::Error::Timeout(ureq::Timeout::Global) => {
            return anyhow!("{base} did not answer in time, and may still do what it was asked");
        }
        ureq::Error::Io(cause) if cause.kind() == ErrorKind::ConnectionRefused => cause.kind().to_string(),
        ureq::Error::Timeout(_) | ureq::Error::HostNotFound => error.to_string(),
        other => {
            return anyhow!("cannot talk to the node at {base} ({other}); check --admin and the --tls flags");
        }
    };
    anyhow!(
        "cannot reach the node at {base} ({cause}); start one with `logmill start`, or give its HTTP address with --admin"
    )
}

fn job_path(name: &str) -> String {
    format!("/v1/jobs/{}", segment(name))
}

/// A name as one part of a path.
fn segment(name: &str) -> String {
    let spell =
        |b: u8| if b.is_ascii_alphanumeric() { char::from(b).to_string() } else { format!("%{b:02X}") };
    name.bytes().map(spell).collect()
}
