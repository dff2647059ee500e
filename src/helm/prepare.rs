//! Renders a chart as the upgrade of its release would, for planning. Nothing is changed.

use anyhow::{Context, Result, ensure};

use super::arguments::{Arguments, BaseValues};
use super::hooks::hooks_writing_crds;
use super::input::{ChartInput, UpgradeInput, spec_digest};
use super::manifest::{Manifest, Rendered, is_hook};
use super::private_arguments::PrivateArguments;
use super::program::Helm;
use super::record::Record;
use super::store::Store;
use crate::address;
use crate::cluster::{Cluster, Connection};
use crate::crd::Crd;
use crate::installer::helm::HelmRelease;
use crate::installer::packaging::{HelmChart, HelmRunFacts};
use crate::json::Value;
use crate::manifest::Document;
use crate::plan::model::helm::{ChartAndValues, HelmUpgrade};

pub struct PreparedUpgrade {
    pub upgrade: HelmUpgrade,
    pub chart: HelmChart,
    /// Those of crds/ and then the templates, each in Helm's order.
    pub crds: Vec<Crd>,
    /// All other templates. They can hold secrets.
    pub other_resources: Vec<Document>,
}

/// `release` is `[NAMESPACE/]NAME`.
pub async fn prepare(connection: &Connection, release: &str, request: ChartInput) -> Result<PreparedUpgrade> {
    Arguments::check_for_passwords(&request.helm_arguments)?;
    let helm = Helm::find(connection).await?;
    let release = parse_release(release, connection)?;
    let (cluster, _) = Cluster::connect(connection).await?;
    let store = Store::new(&cluster)?;
    let history = store.history(&release).await?;
    let current = history.current().map(|revision| revision.number);
    let deployed = match current {
        Some(revision) => {
            store.check_is_not_of_flux(&release, revision).await?;
            Some(store.load(&release, revision).await?)
        }
        None => {
            store.check_is_not_stored_elsewhere(&release).await?;
            ensure!(
                Arguments::parse(&request.helm_arguments)?.may_install,
                "there is no Helm release {release}; `helm list --all-namespaces` shows those there are. To plan its first install, add --install"
            );
            None
        }
    };
    let input = UpgradeInput::new(&helm, &release, &request, deployed.as_ref()).await?;

    let mut crds_folder = Vec::new();
    for resource in input.render_crds_folders(&helm).await?.resources() {
        if resource.is_crd() && resource.is_in_crds_folder() {
            crds_folder.push(resource.to_crd()?);
        }
    }
    let render = input.dry_run(&helm, crds_folder.iter().map(|crd| crd.group.clone()).collect()).await?;
    let templates = render.templated_crds()?;
    let hooks = render.record.hooks()?;
    // A CRD that is a hook belongs to no release, just as one of crds/ does not.
    for hook in hooks.iter().filter(|hook| Crd::is_crd(hook)) {
        crds_folder.push(Crd::from_json(hook)?);
    }
    let others = render.manifest.resources().filter(|resource| !resource.is_crd() && !is_hook(resource.value));
    let other_resources: Vec<_> = others.map(Rendered::to_document).collect();
    let rendered: Vec<&Value> = hooks.iter().chain(other_resources.iter().map(|other| &other.value)).collect();
    let skips_hooks = input.arguments.skips_hooks();

    let crds = [crds_folder.as_slice(), &templates].concat();
    let objects_of =
        |crd: &Crd| (crd.name.clone(), release.objects_of(crd, other_resources.iter().map(|other| &other.value)));
    let objects = crds.iter().map(objects_of).filter(|(_, names)| !names.is_empty()).collect();
    let deployed_manifest = deployed.as_ref().map(Record::manifest).transpose()?;

    Ok(PreparedUpgrade {
        chart: HelmChart {
            release: Some(release.clone()),
            templates: render.manifest.templated_crd_names(),
            run: Some(HelmRunFacts {
                recorded_crds: deployed_manifest.iter().flat_map(Manifest::templated_crd_names).collect(),
                record_size: render.record_size(&[])?,
                takes_ownership: input.arguments.takes_ownership(),
            }),
            crd_writing_hooks: if skips_hooks { Vec::new() } else { hooks_writing_crds(&rendered) },
            ..HelmChart::default()
        },
        upgrade: HelmUpgrade {
            release,
            deployed_revision: current.unwrap_or(0),
            latest_revision: history.latest().map_or(0, |revision| revision.number),
            from: deployed.as_ref().map(chart_and_values),
            to: chart_and_values(&render.record),
            has_private_arguments: PrivateArguments::of(&request).is_some(),
            chart: address::shown(&request.chart).into(),
            values_files: request.values_files.iter().map(|file| address::shown(file).into()).collect(),
            folder: std::env::current_dir().context("cannot find the working folder")?,
            package_digest: input.package_digest()?,
            skips_hooks,
            has_own_objects: deployed_manifest.as_ref().is_some_and(|manifest| manifest.has_objects_of(&crds)),
            objects,
            resets_values: input.arguments.base_values == BaseValues::Chart,
            templates: templates.iter().map(|crd| (crd.name.clone(), spec_digest(crd))).collect(),
        },
        crds,
        other_resources,
    })
}

fn chart_and_values(record: &Record) -> ChartAndValues {
    ChartAndValues {
        name: record.chart_name().into(),
        version: record.chart_version().into(),
        digests: record.digests(),
    }
}

fn parse_release(text: &str, connection: &Connection) -> Result<HelmRelease> {
    let release = match text.split_once('/') {
        Some((namespace, name)) => HelmRelease { namespace: namespace.into(), name: name.into() },
        None => {
            let from_helm = std::env::var("HELM_NAMESPACE").ok().filter(|namespace| !namespace.is_empty());
            HelmRelease {
                namespace: from_helm.or_else(|| connection.default_namespace()).unwrap_or("default".into()),
                name: text.into(),
            }
        }
    };
    let is_a_name = |part: &str| {
        part.starts_with(|first: char| first.is_ascii_alphanumeric())
            && part.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-' || c == '.')
    };
    ensure!(
        is_a_name(&release.namespace) && is_a_name(&release.name),
        "--helm-release {text}: expected [NAMESPACE/]NAME"
    );
    Ok(release)
}
