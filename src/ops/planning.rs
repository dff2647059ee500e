//! `plan`, `audit` and `recover`: one cluster in, one finished plan out.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::WebhookAddress;
use super::passes::Passes;
use super::recovery::Recovery;
use crate::check::{Audit, Facts};
use crate::cluster::{Cluster, Connection};
use crate::crd::KubeVersion;
use crate::input::{self, Inventory, Proposal, RulesFromFile, Scope, Source, describe_paths};
use crate::plan::recover::Backups;
use crate::plan::releases::{self, Release};
use crate::plan::{self, Plan, Request};
use crate::progress::Progress;
use crate::runtime::block_on;
use crate::simulate::Converter;
use crate::{apply, helm};

/// It can serve for several clusters. Rules and releases are read already, as either can come from standard input.
pub struct PlanRequest {
    pub goal: Goal,
    pub source: Source,
    /// Whether the files of `source` have every object, so that a kind which they lack has none.
    pub is_dump_complete: bool,
    pub rules: RulesFromFile,
    /// How many affected objects a finding names.
    pub max_names: usize,
    pub show_values: bool,
    /// Whether the plan may install and remove the guard of the additions.
    pub guards: bool,
    pub journal_namespace: String,
}

pub enum Goal {
    Upgrade { target: Target, webhook: Option<WebhookAddress> },
    Audit,
    Recovery(Recovery),
}

pub enum Target {
    /// Of several releases, the upgrade ends at the one named `last`, or else at the newest.
    Paths { proposal: Box<Proposal>, last: Option<String>, base: Option<String> },
    /// Rendered for each cluster. `release` is `[NAMESPACE/]NAME`.
    Chart { release: String, request: Box<helm::ChartInput> },
}

impl Target {
    /// The releases up to the last, oldest first, for a command that makes no plan.
    pub fn releases(&self, connection: &Connection, progress: &dyn Progress) -> Result<Vec<Release>> {
        match self {
            Self::Paths { proposal, last, .. } => {
                let all = block_on(proposal.render(None, KubeVersion::NEWEST, progress))?.releases;
                Ok(releases::towards(all, &releases::CrdSet::new(), last.as_deref())?.0)
            }
            Self::Chart { release, request } => {
                Ok(vec![block_on(input::read_chart(connection, release, (**request).clone()))?.0])
            }
        }
    }
}

/// The releases at these paths, oldest first.
pub fn read_releases(paths: &[PathBuf], progress: &dyn Progress) -> Result<Vec<Release>> {
    Ok(block_on(read_proposal(paths, None)?.render(None, KubeVersion::NEWEST, progress))?.releases)
}

/// `base` is a Git commit.
pub fn read_proposal(paths: &[PathBuf], base: Option<&str>) -> Result<Proposal> {
    block_on(Proposal::read(paths, base))
}

pub fn plan(asked: &PlanRequest, connection: &Connection, progress: &dyn Progress) -> Result<Plan> {
    let PlanRequest { goal, source, rules, .. } = asked;
    let mut leaving = Vec::new();
    let (mut releases, last, helm) = match goal {
        Goal::Upgrade { target: Target::Paths { proposal, last, .. }, .. } => {
            let needs_cluster = source.is_cluster() && proposal.can_use_a_cluster();
            let (cluster, found) = needs_cluster.then(|| block_on(Cluster::connect(connection))).transpose()?.unzip();
            let server = source.kube_version.or(found).unwrap_or(KubeVersion::NEWEST);
            let mut proposed = block_on(proposal.render(cluster.as_ref(), server, progress))?;
            leaving = proposed.keep_to_what_differs();
            (proposed.releases, last.as_deref(), None)
        }
        Goal::Upgrade { target: Target::Chart { release, request }, .. } => {
            let (chart, upgrade) = block_on(input::read_chart(connection, release, (**request).clone()))?;
            (vec![chart], None, Some(upgrade))
        }
        Goal::Audit | Goal::Recovery(_) => (Vec::new(), None, None),
    };
    for release in &mut releases {
        block_on(input::find_release_of_render(release, source.is_cluster().then_some(connection)))?;
    }
    let inventory = block_on(source.open(connection, &Scope::new(&releases, &rules.rules).with(&leaving)))?;
    ensure!(
        !source.lacks_crds(&inventory),
        "{}: it holds none of the installed CRDs; give them with --from",
        describe_paths(&source.objects)
    );
    let Inventory { crds: mut installed, provenance, mut objects } = inventory;
    let mut releases_aside = Vec::new();
    if let Goal::Upgrade { .. } = goal {
        input::adapt_to_installer(&mut releases, &installed);
        releases::adapt_to_server(&mut releases, &mut installed, provenance.kube_version);
        (releases, releases_aside) = releases::towards(releases, &installed, last)?;
    } else if let Goal::Recovery(recovery) = goal {
        releases.push(recovery.release(&installed)?);
    } else {
        releases.push(Release::as_installed(&installed));
    }
    let saved = if let Goal::Recovery(recovery) = goal { Some(recovery.read_backups(&installed)?) } else { None };
    match &saved {
        // Rules may name a CRD or a field that only the backups have.
        Some(saved) => rules.check_against(&installed, &[Release::as_installed(saved.crds()), releases[0].clone()])?,
        None => rules.check_against(&installed, &releases)?,
    }

    let mut facts =
        Facts { max_names: asked.max_names, is_dump_complete: asked.is_dump_complete, ..Facts::new(provenance) };
    let cluster = objects.cluster().cloned();
    if let Some(cluster) = &cluster {
        facts.last_runs = block_on(apply::last_runs(cluster, &asked.journal_namespace));
        if !matches!(goal, Goal::Upgrade { .. }) {
            facts.webhook_failures = block_on(input::failing_webhooks(cluster, &installed));
        }
    }
    let mut request = Request {
        helm,
        releases_aside,
        show_values: asked.show_values,
        guards: asked.guards,
        ..Request::new(&installed, &releases, &rules.rules, facts)
    };
    match goal {
        Goal::Upgrade { target, webhook } => {
            if let Some(cluster) = &cluster {
                request.facts.helm_records = block_on(input::read_helm_records(cluster, &installed, &releases))?;
            }
            let last = &releases[releases.len() - 1];
            let mut identity = input::identify(&installed, last);
            if let Target::Paths { base: Some(base), .. } = target {
                identity.from.get_or_insert_with(|| base.clone());
            }
            let converter = webhook.as_ref().map(|webhook| webhook.converter(last, connection)).transpose()?;
            let converter = converter.as_ref().map(|converter| converter as &dyn Converter);
            let is_from_git = matches!(target, Target::Paths { proposal, .. } if proposal.can_use_a_cluster());
            plan::plan(
                Request { converter, identity, is_from_git, ..request },
                &mut Passes::new(&mut objects, progress),
            )
        }
        Goal::Audit => {
            request.facts.audit = Some(Audit { now: jiff::Timestamp::now() });
            plan::plan(request, &mut Passes::new(&mut objects, progress))
        }
        Goal::Recovery(recovery) => {
            recovery.plan(request, &saved.expect("a recovery has read its backups"), &mut objects, progress)
        }
    }
}
