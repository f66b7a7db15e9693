//! Cursor's dashboard service, on loopback.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    cursor::{API_KEY, FAR_FUTURE, jwt, jwt_has_expired},
    http::{Request, Responder, Server},
};

/// The method that gives the windows.
pub const USAGE: &str = "GetCurrentPeriodUsage";
/// The method that exchanges an API key for a token.
pub const EXCHANGE: &str = "exchange_user_api_key";

type Answers = BTreeMap<String, (u16, Value)>;

/// The service for one account. It starts with a monthly plan that is a tenth used.
pub struct Dashboard {
    server: Server,
    answers: Arc<Mutex<Answers>>,
}

impl Default for Dashboard {
    fn default() -> Self {
        let answers = Arc::<Mutex<Answers>>::default();
        let shared = answers.clone();
        let server = Server::start(move |request, responder| {
            let answers = shared.lock().unwrap().clone();
            serve(&answers, request, responder);
        });
        let dashboard = Self { server, answers };
        dashboard.set_used(10.0, 10.0, Timestamp::now() + Duration::from_hours(240));
        dashboard.answer("GetPlanInfo", 200, json!({"planInfo": {"planName": "Pro"}}));
        dashboard.answer(EXCHANGE, 200, json!({"accessToken": jwt("key_owner", FAR_FUTURE)}));
        dashboard
    }
}

impl Dashboard {
    /// The value for an account's `quota_url`.
    pub fn url(&self) -> String {
        self.server.url()
    }

    /// Sets the percentages of a monthly plan's two pools, and the end of its cycle.
    pub fn set_used(&self, auto: f64, api: f64, resets_at: Timestamp) {
        let start = resets_at - Duration::from_hours(30 * 24);
        let usage = json!({
            "billingCycleStart": start.as_millisecond().to_string(),
            "billingCycleEnd": resets_at.as_millisecond().to_string(),
            "planUsage": {"autoPercentUsed": auto, "apiPercentUsed": api,
                "totalPercentUsed": (auto + api) / 2.0},
            "spendLimitUsage": {"limitType": "user"},
        });
        self.answer(USAGE, 200, usage);
    }

    /// Sets the answer to a method. One that is not set answers `{}`.
    pub fn answer(&self, method: &str, status: u16, body: Value) {
        self.answers.lock().unwrap().insert(method.to_owned(), (status, body));
    }

    /// The requests so far for methods that end in `method`. An empty one gives them all.
    pub fn requests(&self, method: &str) -> Vec<Request> {
        self.server.requests().into_iter().filter(|r| r.path.ends_with(method)).collect()
    }
}

fn serve(answers: &Answers, request: &Request, responder: Responder) {
    let bearer = request.header("authorization").strip_prefix("Bearer ").unwrap_or_default();
    let (service, method) = request.path.rsplit_once('/').unwrap_or_default();
    let (status, body) = match service {
        _ if request.method != "POST" || request.json() != json!({}) => (400, json!({})),
        "/auth" if bearer != API_KEY => (401, json!({"code": "unauthenticated"})),
        "/aiserver.v1.DashboardService" if jwt_has_expired(bearer) => {
            (401, json!({"code": "unauthenticated"}))
        }
        "/aiserver.v1.DashboardService" if request.header("connect-protocol-version") != "1" => {
            (415, json!({}))
        }
        "/auth" | "/aiserver.v1.DashboardService" => {
            answers.get(method).cloned().unwrap_or((200, json!({})))
        }
        _ => (404, json!({})),
    };
    let headers = match status {
        300..400 => vec![("location", "/elsewhere".to_owned())],
        429 => vec![("retry-after", "600".to_owned())],
        _ => Vec::new(),
    };
    responder.json(status, &headers, &body);
}
