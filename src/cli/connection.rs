//! kubectl's flags for finding a cluster, which every command takes.

use std::path::PathBuf;
use std::time::Duration;

use super::terminal;
use crate::cluster::{Connection, duration};
use crate::report::terminal_safe;
use crate::words::shell_word;

#[derive(clap::Args)]
#[command(next_help_heading = "Connection")]
pub struct ConnectionArgs {
    /// The kubeconfig file [default: $KUBECONFIG, ~/.kube/config, or the pod's service account]
    #[arg(global = true, long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig context
    #[arg(global = true, long, value_name = "NAME")]
    context: Option<String>,
    /// The kubeconfig cluster
    #[arg(global = true, long, value_name = "NAME", hide_short_help = true)]
    cluster: Option<String>,
    /// The kubeconfig user
    #[arg(global = true, long, value_name = "NAME", hide_short_help = true)]
    user: Option<String>,
    /// The address of the API server
    #[arg(global = true, long, short = 's', value_name = "URL", hide_short_help = true)]
    server: Option<String>,
    /// A bearer token, in place of the kubeconfig's credentials
    #[arg(global = true, long, hide_short_help = true)]
    token: Option<String>,
    /// The user to impersonate
    #[arg(global = true, long = "as", value_name = "USER", hide_short_help = true)]
    as_user: Option<String>,
    /// A group to impersonate
    #[arg(global = true, long, value_name = "GROUP", hide_short_help = true)]
    as_group: Vec<String>,
    /// The uid to impersonate
    #[arg(global = true, long, value_name = "UID", hide_short_help = true)]
    as_uid: Option<String>,
    /// The certificate authority of the API server
    #[arg(global = true, long, value_name = "FILE", value_parser = absolute, hide_short_help = true)]
    certificate_authority: Option<String>,
    /// A client certificate
    #[arg(global = true, long, value_name = "FILE", requires = "client_key", value_parser = absolute, hide_short_help = true)]
    client_certificate: Option<String>,
    /// The client certificate's key
    #[arg(global = true, long, value_name = "FILE", requires = "client_certificate", value_parser = absolute, hide_short_help = true)]
    client_key: Option<String>,
    /// The name to expect in the server's certificate
    #[arg(global = true, long, value_name = "NAME", hide_short_help = true)]
    tls_server_name: Option<String>,
    /// Do not check the server's certificate
    #[arg(global = true, long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL", hide_short_help = true)]
    insecure_skip_tls_verify: Option<bool>,
    /// How long one request may take, and how long a failing one is tried again
    #[arg(global = true, long, value_name = "DURATION", default_value = "60s", value_parser = duration)]
    request_timeout: Duration,
}

/// Helm is given these paths too, and may run in another folder.
fn absolute(file: &str) -> std::io::Result<String> {
    Ok(std::path::absolute(file)?.display().to_string())
}

/// The flags that chose a cluster of a kubeconfig, each after a space. Without them, a command that crdplan suggests
/// would go to another cluster.
pub fn cluster_flags(connection: &Connection) -> String {
    let kubeconfig = connection.kubeconfig.as_ref().map(|file| file.display().to_string());
    let flags = [("kubeconfig", &kubeconfig), ("context", &connection.context), ("cluster", &connection.cluster)];
    let given = flags.into_iter().filter_map(|(flag, value)| Some((flag, terminal_safe(value.as_ref()?))));
    given.map(|(flag, value)| format!(" --{flag} {}", shell_word(&value))).collect()
}

impl From<ConnectionArgs> for Connection {
    fn from(args: ConnectionArgs) -> Self {
        Self {
            kubeconfig: args.kubeconfig,
            context: args.context,
            cluster: args.cluster,
            user: args.user,
            cluster_overrides: kube::config::Cluster {
                server: args.server,
                certificate_authority: args.certificate_authority,
                tls_server_name: args.tls_server_name,
                insecure_skip_tls_verify: args.insecure_skip_tls_verify,
                ..Default::default()
            },
            user_overrides: kube::config::AuthInfo {
                token: args.token.map(Into::into),
                client_certificate: args.client_certificate,
                client_key: args.client_key,
                impersonate: args.as_user,
                impersonate_uid: args.as_uid,
                impersonate_groups: Some(args.as_group).filter(|groups| !groups.is_empty()),
                ..Default::default()
            },
            request_timeout: args.request_timeout,
            print_warning: Some(terminal::log),
        }
    }
}
