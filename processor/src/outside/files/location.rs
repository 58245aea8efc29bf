//! A folder in some store. A local one is below the node's folder for files, and a remote one is reached with
//! the credentials in the node's environment.

use std::path::{Component, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt};
use object_store::aws::AmazonS3Builder;
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt, RetryConfig, WriteMultipart};
use url::Url;

use super::file::File;
use crate::outside::io::describe;
use crate::outside::{Folders, Io};

const FILES_MAX: usize = 50_000;
/// A larger file is uploaded in parts of this size.
const PART_BYTES: usize = 8 << 20;

pub(in crate::outside) struct Location {
    store: Arc<dyn ObjectStore>,
    root: Path,
    /// The same folder, if it is on the node's disk.
    local: Option<PathBuf>,
    io: Io,
}

pub(in crate::outside) fn is_local(path: &str) -> bool {
    Url::parse(path).map_or(true, |url| url.scheme() == "file")
}

impl Location {
    pub(in crate::outside) fn open(path: &str, io: &Io, folders: &Folders) -> Result<Self, String> {
        Self::below(&folders.files, path, io)
    }

    /// A local `path` must be in the folder `allowed`.
    pub(super) fn below(allowed: &std::path::Path, path: &str, io: &Io) -> Result<Self, String> {
        let url = Url::parse(path).ok();
        let local = match &url {
            Some(url) if url.scheme() == "file" => {
                Some(url.to_file_path().map_err(|()| "write a local path as file:///...")?)
            }
            Some(_) => None,
            None => Some(PathBuf::from(path)),
        };
        let opened = match (&local, url) {
            (Some(local), _) => on_disk(local, allowed),
            (None, url) => remote(&url.expect("it is not local")),
        };
        let (store, root) = opened.map_err(|error| describe(&*error))?;
        Ok(Self { local: local.map(|_| allowed.join(root.as_ref())), store, root, io: io.clone() })
    }

    pub(in crate::outside) fn check(&self) -> Result<(), String> {
        self.is_empty().map(drop)
    }

    pub(super) fn is_empty(&self) -> Result<bool, String> {
        self.io.run(async { self.store.list(Some(&self.root)).try_next().await }).map(|first| first.is_none())
    }

    pub(super) fn read(&self, name: &str) -> Result<Option<Bytes>, String> {
        let path = self.path(name)?;
        self.io.run(async {
            match self.store.get(&path).await {
                Err(object_store::Error::NotFound { .. }) => Ok(None),
                found => found?.bytes().await.map(Some),
            }
        })
    }

    /// The name below the folder and the size of each file, in order. As in Hive, no part of a name starts with a dot
    /// or an underscore.
    pub(in crate::outside) fn list(&self) -> Result<Vec<(String, u64)>, String> {
        let shown = self.store.list(Some(&self.root)).try_filter_map(async |file| {
            let name = file.location.as_ref()[self.root.as_ref().len()..].trim_start_matches('/');
            Ok((!name.split('/').any(|part| part.starts_with(['.', '_'])))
                .then(|| (name.to_owned(), file.size)))
        });
        let mut files: Vec<_> = self.io.run(shown.take(FILES_MAX + 1).try_collect())?;
        files.sort();
        match files.len() {
            0 => Err("there is no file in this folder".to_owned()),
            1..=FILES_MAX => Ok(files),
            _ => Err(format!("the folder has over {FILES_MAX} files; read a part of it")),
        }
    }

    fn path(&self, name: &str) -> Result<Path, String> {
        Path::parse(format!("{}/{name}", self.root)).map_err(|error| error.to_string())
    }

    /// Removes the hidden files that start with `prefix`. Whoever is still writing one fails to publish it.
    pub(super) fn sweep(&self, prefix: &str) {
        let (all, prefix) =
            (self.local.iter().flat_map(std::fs::read_dir).flatten().flatten(), format!(".{prefix}"));
        for file in all.filter(|file| file.file_name().to_string_lossy().starts_with(&prefix)) {
            drop(std::fs::remove_file(file.path()));
        }
    }

    /// The file appears whole and is durable. If it is there already, it stays as it is.
    ///
    /// A local file is first written under a hidden name made from `draft`, which nobody else may use meanwhile.
    pub(super) fn publish(
        &self,
        folder: &str,
        name: &str,
        draft: &str,
        contents: Bytes,
    ) -> Result<(), String> {
        let hidden = format!(".{draft}.inprogress");
        let (path, hidden) =
            (self.path(format!("{folder}/{name}").trim_start_matches('/'))?, self.path(&hidden)?);
        self.io.run(async {
            match self.store.head(&path).await {
                Err(object_store::Error::NotFound { .. }) => {}
                // A crash may have come between the rename and its sync.
                Ok(_) if self.local.is_some() => {}
                outcome => return outcome.map(drop),
            }
            if self.local.is_some() {
                self.store.put(&hidden, contents.into()).await?;
                self.store.rename(&hidden, &path).await
            } else if contents.len() <= PART_BYTES {
                self.store.put(&path, contents.into()).await.map(drop)
            } else {
                let mut upload =
                    WriteMultipart::new_with_chunk_size(self.store.put_multipart(&path).await?, PART_BYTES);
                for start in (0..contents.len()).step_by(PART_BYTES) {
                    upload.wait_for_capacity(4).await?;
                    upload.put(contents.slice(start..contents.len().min(start + PART_BYTES)));
                }
                upload.finish().await.map(drop)
            }
        })
    }

    pub(super) fn file(&self, name: &str, size: u64) -> Result<File, String> {
        Ok(File::new(self.store.clone(), self.path(name)?, size, self.io.clone()))
    }
}

type Opened = Result<(Arc<dyn ObjectStore>, Path), Box<dyn std::error::Error>>;

fn on_disk(path: &std::path::Path, allowed: &std::path::Path) -> Opened {
    std::fs::create_dir_all(allowed)
        .map_err(|error| format!("{} cannot be created: {error}", allowed.display()))?;
    let allowed = allowed.canonicalize()?;
    let whole = allowed.join(path);
    let existing =
        whole.ancestors().find(|part| part.symlink_metadata().is_ok()).ok_or("there is no root folder")?;
    let resolved = existing.canonicalize()?.join(whole.strip_prefix(existing)?);
    match resolved.strip_prefix(&allowed) {
        Ok(below)
            if below.components().all(|part| matches!(part, Component::Normal(_))) && !resolved.is_file() =>
        {
            let root = Path::parse(below.to_str().ok_or("the path is not UTF-8")?)?;
            Ok((Arc::new(LocalFileSystem::new_with_prefix(&allowed)?.with_fsync(true)), root))
        }
        _ => Err(format!(
            "the path must be a folder below {}, which is the node's --files-dir",
            allowed.display()
        )
        .into()),
    }
}

fn remote(url: &Url) -> Opened {
    // It fails only if there is one already.
    drop(Arc::unwrap_or_clone(logmill_broker::security::Tls::provider()).install_default());
    let (retry, text) = (RetryConfig { max_retries: 2, ..RetryConfig::default() }, url.as_str());
    let store: Arc<dyn ObjectStore> = match url.scheme() {
        "s3" | "s3a" => Arc::new(AmazonS3Builder::from_env().with_url(text).with_retry(retry).build()?),
        "gs" => Arc::new(GoogleCloudStorageBuilder::from_env().with_url(text).with_retry(retry).build()?),
        "abfs" | "abfss" | "az" => {
            Arc::new(MicrosoftAzureBuilder::from_env().with_url(text).with_retry(retry).build()?)
        }
        other => return Err(format!("{other}:// is not supported; use file, s3, gs or abfss").into()),
    };
    Ok((store, Path::from_url_path(url.path())?))
}
