//! Turns the files that `check` is given into a review and the objects around it.

use std::path::{Path, PathBuf};

use helmfence_core::review::Review;
use serde_json::{Value, json};

use super::Args;
use crate::cli::input;
use crate::prelude::*;

pub fn review_in(path: &Path) -> Result<Review> {
    let text = input::text(path)?;
    match input::objects_in(path, &text).as_deref() {
        Ok([review]) => name_mistyped_field(path, review).and_then(|()| read(path, review)),
        Ok(objects) => {
            Err(input::bad_file(path, format!("expected one object, found {}", objects.len())))
        }
        // The API server's own JSON may nest deeper than a tree can.
        Err(error) => Review::read(text.as_bytes()).map_err(|_| bad_input(error)),
    }
}

/// The server's reader would place a fault by its column, in JSON that the user has never seen.
fn name_mistyped_field(path: &Path, review: &Value) -> Result<()> {
    for side in ["oldObject", "object"] {
        let object = &review["request"][side];
        if kind_of(object).is_some_and(|it| CACHED.contains(&it)) {
            Object::from_manifest(object)
                .map_err(|cause| input::bad_file(path, format!("request.{side}.{cause}")))?;
        }
    }
    Ok(())
}

fn read(path: &Path, review: &Value) -> Result<Review> {
    Review::read(review.to_string().as_bytes()).map_err(|error| input::bad_file(path, error))
}

fn kind_of(manifest: &Value) -> Option<Kind> {
    let name = manifest["kind"].as_str()?;
    let kind = manifest["apiVersion"]
        .as_str()
        .map(|it| Kind::of_manifest(it, name))
        .or(Kind::named(name))?;
    // kustomize has a Kustomization of its own.
    Some(kind).filter(|it| it.group() != "kustomize.config.k8s.io")
}

fn view(path: &Path, manifest: &Value, kind: Kind) -> Result<Object> {
    let name = kind.name();
    let metadata = json!({"apiVersion": manifest["apiVersion"], "kind": name, "metadata": manifest["metadata"]});
    let object = Object::from_manifest(if CACHED.contains(&kind) || kind == Kind::Crd {
        manifest
    } else {
        &metadata
    })
    .map_err(|error| input::bad_file(path, format!("not a valid {name}: {error}")))?;
    if object.id.name.is_empty() {
        Err(input::bad_file(path, format!("the {name} has no metadata.name")))
    } else {
        Ok(object)
    }
}

pub fn others_in(paths: &[PathBuf]) -> Result<Vec<Object>> {
    let mut others = Vec::new();
    for path in paths {
        for manifest in input::objects(path)? {
            others.extend(kind_of(&manifest).map(|kind| view(path, &manifest, kind)).transpose()?);
        }
    }
    Ok(others)
}

/// The one object that is meant in a file, which may hold others too.
fn manifest(path: &Path, args: &Args) -> Result<(Kind, Value)> {
    let named = args.object.as_deref().map(|it| it.split_once('/').unwrap_or(("", it)));
    let is_meant = |(kind, manifest): &(Kind, Value)| {
        args.kind.given().is_none_or(|kinds| kinds.contains(kind))
            && named.is_none_or(|(word, name)| {
                (word.is_empty()
                    || kind.answers_to(word)
                    || kind.resource().eq_ignore_ascii_case(word))
                    && manifest["metadata"]["name"] == name
            })
    };
    let guarded = input::objects(path)?.into_iter().filter_map(|it| Some((kind_of(&it)?, it)));
    let mut found = Vec::from_iter(guarded.filter(is_meant));
    for preferred in [&[Kind::HelmRelease], CACHED] {
        if args.kind.given().is_none() && found.iter().any(|(kind, _)| preferred.contains(kind)) {
            found.retain(|(kind, _)| preferred.contains(kind));
        }
    }
    let [(kind, manifest)] = <[_; 1]>::try_from(found).map_err(|found| {
        let kind = found.first().map_or(&args.kind.kinds()[0], |(kind, _)| kind);
        input::bad_file(path, format!("expected one {kind}, found {}", found.len()))
    })?;
    view(path, &manifest, kind.clone()).map(|_| (kind, manifest))
}

/// The review that the API server would send, so that manifests take the server's own path.
pub fn review_of_manifests(path: &Path, args: &Args) -> Result<Review> {
    if path == Path::new("-") && args.new.as_deref() == Some(path) {
        return Err(bad_input("only one of --old and --new can be standard input"));
    }
    let (kind, old) = manifest(path, args)?;
    let mut new = args.new.as_deref().map(|path| manifest(path, args)).transpose()?.map(|it| it.1);
    if let Some(metadata) = new.as_mut().map(|new| &mut new["metadata"]) {
        if metadata["name"] != old["metadata"]["name"] {
            return Err(bad_input(format!(
                "--old is {} and --new is {}",
                old["metadata"]["name"], metadata["name"]
            )));
        }
        // A write that leaves managedFields out keeps them.
        if metadata["managedFields"].is_null() {
            metadata["managedFields"] = old["metadata"]["managedFields"].clone();
        }
    }
    let request = json!({
        "uid": "",
        "kind": {"group": kind.group(), "kind": kind.name()},
        "operation": if args.delete { "DELETE" } else { "UPDATE" },
        "userInfo": {"username": args.user.as_deref().unwrap_or("somebody")},
        "options": {"fieldManager": args.field_manager},
        "oldObject": old,
        "object": new,
    });
    read(
        path,
        &json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}),
    )
}
