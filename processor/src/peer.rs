//! Calls between the processors of two nodes.
//!
//! A request and an answer are each a byte for the version, and then `postcard`. A node refuses a version that
//! it does not know with nothing but its own.

use bytes::Bytes;
use logmill_broker::Client;
use logmill_protocol::ids::NodeId;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::fault::Fault;

const VERSION: u8 = 1;

fn encode(message: &impl Serialize) -> Bytes {
    postcard::to_extend(message, vec![VERSION]).expect("every sequence has a length").into()
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, String> {
    match bytes.split_first() {
        Some((&VERSION, message)) => postcard::from_bytes(message).map_err(|error| error.to_string()),
        Some((version, _)) => {
            Err(format!("it has version {version}, and this Logmill speaks version {VERSION}"))
        }
        None => Err("it is empty".to_owned()),
    }
}

pub(crate) fn ask<A: DeserializeOwned>(
    client: &Client,
    node: NodeId,
    service: &str,
    request: &impl Serialize,
) -> Result<A, Fault> {
    let answer = client.ask(node, service, encode(request));
    let answer = answer.map_err(|error| Fault::Transient(format!("node {node} does not answer: {error}")))?;
    decode(&answer)
        .map_err(|cause| Fault::Transient(format!("the answer of node {node} cannot be read: {cause}")))?
}

pub(crate) fn serve<Q: DeserializeOwned, A: Serialize>(
    client: &Client,
    service: &'static str,
    handle: impl Fn(Q) -> Result<A, Fault> + Send + Sync + 'static,
) {
    client.serve(service, move |request| {
        let request =
            decode(&request).map_err(|cause| Fault::Transient(format!("a request cannot be read: {cause}")));
        encode(&request.and_then(&handle))
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_starts_with_its_version_and_another_version_is_refused() {
        let answer: Result<u32, Fault> = Err(Fault::Transient("x".into()));
        assert_eq!(encode(&answer)[..], [1, 1, 1, 1, b'x']);
        assert_eq!(decode(&encode(&answer)), Ok(answer));
        assert!(decode::<u32>(&[2, 0]).unwrap_err().contains("version 2"));
    }
}
