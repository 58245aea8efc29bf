//! One blocking connection to one broker, on which each request uses the newest version that both
//! sides know. After an I/O error or a bad answer the connection is of no further use.

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use logmill_broker::security::scram::{self, Hash};
use logmill_protocol::messages::*;
use logmill_protocol::{Request, frame};
use rustls::{ClientConfig, ClientConnection, StreamOwned};

use super::error::{Unreachable, check};
use crate::address::Address;
use crate::credentials::{Credentials, Login};

const CLIENT_ID: &str = "logmill-cli";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a broker may work on a request.
pub(crate) const REQUEST_TIMEOUT_MS: i32 = 20_000;
const SILENCE_MAX: Duration = Duration::from_secs(30);
/// Below what the first bytes of an HTTP or TLS answer come to when read as a length.
const RESPONSE_BYTES_MAX: u32 = 256 << 20;

/// A request that the commands send. Within `SPOKEN` the fields that they use keep their places.
pub(crate) trait Spoken: Request {
    const SPOKEN: RangeInclusive<i16>;
}

macro_rules! spoken {
    ($($request:ty: $versions:expr,)*) => {
        $(impl Spoken for $request {
            const SPOKEN: RangeInclusive<i16> = $versions;
        })*
    };
}

spoken! {
    AlterClientQuotasRequest: 0..=1,
    AlterUserScramCredentialsRequest: 0..=0,
    ConsumerGroupDescribeRequest: 0..=1,
    CreateAclsRequest: 1..=3,
    CreatePartitionsRequest: 0..=3,
    CreateTopicsRequest: 4..=7,
    DeleteAclsRequest: 1..=3,
    DeleteGroupsRequest: 0..=2,
    DeleteRecordsRequest: 0..=2,
    DeleteTopicsRequest: 1..=5,
    DescribeAclsRequest: 1..=3,
    DescribeClientQuotasRequest: 0..=1,
    DescribeConfigsRequest: 1..=4,
    DescribeGroupsRequest: 0..=5,
    DescribeTransactionsRequest: 0..=0,
    DescribeUserScramCredentialsRequest: 0..=0,
    FetchRequest: 10..=12,
    FindCoordinatorRequest: 1..=3,
    IncrementalAlterConfigsRequest: 0..=1,
    InitProducerIdRequest: 0..=4,
    ListGroupsRequest: 0..=5,
    ListOffsetsRequest: 2..=7,
    ListTransactionsRequest: 0..=1,
    MetadataRequest: 4..=12,
    OffsetCommitRequest: 2..=8,
    OffsetFetchRequest: 2..=7,
    ProduceRequest: 7..=11,
    SaslAuthenticateRequest: 0..=2,
    SaslHandshakeRequest: 1..=1,
}

trait Stream: Read + Write + Send {}

impl<S: Read + Write + Send> Stream for S {}

pub(crate) struct Connection {
    address: String,
    stream: Box<dyn Stream>,
    served: HashMap<i16, RangeInclusive<i16>>,
    correlation_id: i32,
}

impl Connection {
    pub(super) fn open(address: &str, credentials: &Credentials) -> Result<Self> {
        let stream = connect(address).map_err(|cause| Unreachable::new(address, &cause))?;
        let stream = match &credentials.tls {
            None => Box::new(stream),
            Some(config) => secure(stream, address, config)?,
        };
        let mut connection =
            Self { address: address.to_owned(), stream, served: HashMap::new(), correlation_id: 0 };
        connection.write(&ApiVersionsRequest::default(), 0)?;
        let answer = connection.read::<ApiVersionsRequest>(0)?;
        check(answer.error_code, None)?;
        connection.served =
            answer.api_keys.iter().map(|api| (api.api_key, api.min_version..=api.max_version)).collect();
        if let Some(login) = &credentials.login {
            connection.log_in(login).with_context(|| format!("cannot log in as {:?}", login.user))?;
        }
        Ok(connection)
    }

    fn log_in(&mut self, Login { user, password, mechanism }: &Login) -> Result<()> {
        let name = mechanism.hash().map_or("PLAIN", Hash::mechanism);
        let answer = self.call(&SaslHandshakeRequest::default().with_mechanism(name.into()))?;
        let offered = Vec::from_iter(answer.mechanisms.iter().map(|each| each.as_str())).join(" or ");
        ensure!(!offered.is_empty(), "{} has no SASL; leave --user out", self.address);
        ensure!(answer.error_code == 0, "the broker offers {offered}; choose with --sasl-mechanism");
        let mut exchange = |token: &str| -> Result<String> {
            let answer =
                self.call(&SaslAuthenticateRequest::default().with_auth_bytes(token.to_owned().into()))?;
            check(answer.error_code, answer.error_message.as_ref())?;
            Ok(String::from_utf8_lossy(&answer.auth_bytes).into_owned())
        };
        match mechanism.hash() {
            None => exchange(&format!("\0{user}\0{password}")).map(drop),
            Some(hash) => scram::log_in(hash, (user, password), exchange)?.map_err(anyhow::Error::msg),
        }
    }

    pub(crate) fn call<R: Spoken>(&mut self, request: &R) -> Result<R::Response> {
        self.send(request)?;
        self.receive::<R>()
    }

    /// The first half of [`call`](Self::call), so that several brokers can work at once.
    pub(super) fn send<R: Spoken>(&mut self, request: &R) -> Result<()> {
        self.write(request, self.version::<R>()?)
    }

    pub(super) fn receive<R: Spoken>(&mut self) -> Result<R::Response> {
        self.read::<R>(self.version::<R>()?)
    }

    pub(crate) fn serves<R: Spoken>(&self) -> bool {
        self.version::<R>().is_ok()
    }

    fn version<R: Spoken>(&self) -> Result<i16> {
        if let Some(served) = self.served.get(&R::KEY) {
            let newest = *served.end().min(R::SPOKEN.end());
            if served.contains(&newest) && R::SPOKEN.contains(&newest) {
                return Ok(newest);
            }
        }
        let api = ApiKey::try_from(R::KEY).expect("a request's own key is known");
        bail!(
            "the broker at {} does not serve {api:?} {:?}, which this command needs",
            self.address,
            R::SPOKEN
        )
    }

    fn write<R: Request>(&mut self, request: &R, version: i16) -> Result<()> {
        self.correlation_id = self.correlation_id.wrapping_add(1);
        let frame = frame::encode_request(request, version, self.correlation_id, CLIENT_ID)?;
        Ok(self
            .stream
            .write_all(&frame)
            .and_then(|()| self.stream.flush())
            .map_err(|cause| Unreachable::new(&self.address, &cause))?)
    }

    fn read<R: Request>(&mut self, version: i16) -> Result<R::Response> {
        let lost = |cause| Unreachable::new(&self.address, &cause);
        let foreign =
            || format!("{} does not answer in Kafka's protocol; check --brokers and --tls", self.address);
        let mut length = [0; frame::LENGTH_BYTES];
        self.stream.read_exact(&mut length).map_err(lost)?;
        let length = u32::from_be_bytes(length);
        ensure!(length <= RESPONSE_BYTES_MAX, foreign());
        let mut body = vec![0; length as usize];
        self.stream.read_exact(&mut body).map_err(lost)?;
        let (correlation_id, response) =
            frame::decode_response::<R>(body.into(), version).with_context(foreign)?;
        ensure!(correlation_id == self.correlation_id, foreign());
        Ok(response)
    }
}

fn secure(mut socket: TcpStream, address: &str, config: &Arc<ClientConfig>) -> Result<Box<dyn Stream>> {
    let host = address.parse::<Address>().map_err(anyhow::Error::msg)?.host;
    let mut session = ClientConnection::new(config.clone(), host.try_into()?)?;
    let advice = "check that it speaks TLS, and give its authority with --tls-ca";
    session.complete_io(&mut socket).map_err(|cause| anyhow!("no TLS with {address} ({cause}); {advice}"))?;
    Ok(Box::new(StreamOwned::new(session, socket)))
}

fn connect(address: &str) -> io::Result<TcpStream> {
    let mut outcome = Err(io::Error::other("the name has no address"));
    for candidate in address.to_socket_addrs()? {
        outcome = outcome.or_else(|_| TcpStream::connect_timeout(&candidate, CONNECT_TIMEOUT));
    }
    let stream = outcome?;
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(SILENCE_MAX))?;
    stream.set_write_timeout(Some(SILENCE_MAX))?;
    Ok(stream)
}
