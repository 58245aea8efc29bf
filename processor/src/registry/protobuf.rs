//! Protobuf schemas. Java's serializer registers the text of a file, and Python's its descriptor in Base64.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use prost_reflect::prost::Message;
use prost_reflect::prost_types::FileDescriptorProto;
use prost_reflect::{
    Cardinality, DynamicMessage, FieldDescriptor, FileDescriptor, Kind, ReflectMessage, Value,
};
use protox::file::{File, FileResolver, GoogleFileResolver};

const ROOT: &str = "schema.proto";
/// Of an option's value. The library bounds the nesting of messages, but recurses into these without a bound.
const NESTING_MAX: usize = 32;

/// Each file's name and text. No file is read from the disk.
struct Files(Vec<(String, String)>);

impl FileResolver for Files {
    fn open_file(&self, name: &str) -> Result<File, protox::Error> {
        let Some((_, text)) = self.0.iter().find(|(known, _)| known == name) else {
            return GoogleFileResolver::new().open_file(name);
        };
        let described = BASE64_STANDARD.decode(text).ok();
        let file = match described.and_then(|bytes| FileDescriptorProto::decode(&bytes[..]).ok()) {
            Some(file) => {
                File::from_file_descriptor_proto(FileDescriptorProto { name: Some(name.to_owned()), ..file })
            }
            None => File::from_source(name, text)?,
        };
        if has_deep_option(&file.file_descriptor_proto().transcode_to_dynamic()) {
            return Err(protox::Error::new(format!("an option is nested more than {NESTING_MAX} deep")));
        }
        Ok(file)
    }
}

fn has_deep_option(part: &DynamicMessage) -> bool {
    part.fields().any(|(field, value)| match value {
        Value::String(text) => field.name() == "aggregate_value" && nesting(text) > NESTING_MAX,
        Value::Message(inner) => has_deep_option(inner),
        Value::List(items) => items.iter().filter_map(Value::as_message).any(has_deep_option),
        _ => false,
    })
}

/// Of Protobuf's text format.
fn nesting(text: &str) -> usize {
    // `until` ends the string or the comment that is open.
    let (mut bytes, mut until, mut depth, mut deepest) = (text.bytes(), None, 0usize, 0);
    while let Some(byte) = bytes.next() {
        match (until, byte) {
            (Some(b'"' | b'\''), b'\\') => drop(bytes.next()),
            (Some(end), _) => until = until.filter(|_| byte != end),
            (None, b'"' | b'\'') => until = Some(byte),
            (None, b'#') => until = Some(b'\n'),
            (None, b'{' | b'<' | b'[') => depth += 1,
            (None, b'}' | b'>' | b']') => depth = depth.saturating_sub(1),
            _ => {}
        }
        deepest = deepest.max(depth);
    }
    deepest
}

pub(super) fn parse(text: &str, mut imports: Vec<(String, String)>) -> Result<FileDescriptor, String> {
    imports.insert(0, (ROOT.to_owned(), text.to_owned()));
    let mut compiler = protox::Compiler::with_file_resolver(Files(imports));
    compiler.open_file(ROOT).map_err(|error| format!("{error:?}"))?;
    Ok(compiler.descriptor_pool().get_file_by_name(ROOT).expect("it was just compiled"))
}

pub(super) fn serialized(file: &FileDescriptor) -> String {
    BASE64_STANDARD.encode(file.encode_to_vec())
}

/// Fields may come and go. No message may go, and a number that stays must keep its encoding.
pub(super) fn can_read(reader: &FileDescriptor, writer: &FileDescriptor) -> Result<(), String> {
    let own = writer
        .parent_pool()
        .all_messages()
        .filter(|message| message.parent_file() == *writer && !message.is_map_entry());
    for written in own {
        let name = written.full_name();
        let read = reader
            .parent_pool()
            .get_message_by_name(name)
            .ok_or_else(|| format!("there is no message `{name}`"))?;
        for field in read.fields() {
            let problem = match written.get_field(field.number()) {
                Some(other) if encoding(&other) != encoding(&field) => "has another type",
                None if field.cardinality() == Cardinality::Required => "is required, but not written",
                _ => continue,
            };
            return Err(format!("field {} of `{name}` {problem}", field.number()));
        }
    }
    Ok(())
}

fn encoding(field: &FieldDescriptor) -> String {
    let scalar = match field.kind() {
        Kind::Message(entry) if field.is_map() => {
            return entry.fields().map(|part| encoding(&part)).collect();
        }
        Kind::Message(message) => return message.full_name().to_owned(),
        Kind::String | Kind::Bytes => return "bytes".to_owned(),
        Kind::Int32 | Kind::Int64 | Kind::Uint32 | Kind::Uint64 | Kind::Bool | Kind::Enum(_) => "varint",
        Kind::Sint32 | Kind::Sint64 => "zigzag",
        Kind::Fixed32 | Kind::Sfixed32 => "fixed32",
        Kind::Fixed64 | Kind::Sfixed64 => "fixed64",
        Kind::Float => "float",
        Kind::Double => "double",
    };
    format!("{}{scalar}", if field.is_list() { "repeated " } else { "" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn deep_nesting_is_refused_however_it_is_written() {
        let with_option = |opening: &str, closing: &str, depth: usize| {
            let (openings, closings) = (opening.repeat(depth), closing.repeat(depth));
            format!(
                r#"import "google/protobuf/descriptor.proto";
                message M {{ optional M m = 1; optional string s = 2; }}
                extend google.protobuf.FileOptions {{ optional M o = 5000; }}
                option (o) = {{ {openings} {closings} }};"#
            )
        };
        for (opening, closing) in [("m {", "}"), ("m <", ">"), (r#"s: "\"}" m {"#, "}")] {
            parse(&with_option(opening, closing, NESTING_MAX), Vec::new()).unwrap();
            let cause = parse(&with_option(opening, closing, 20_000), Vec::new()).unwrap_err();
            assert!(cause.contains("nested more than 32 deep"), "{cause}");
        }
        for opening in ["message M { /* } */", "optional group G = 1 {"] {
            let text = format!("message M {{ {} }}", opening.repeat(20_000));
            assert!(parse(&text, Vec::new()).is_err());
        }
    }
}
